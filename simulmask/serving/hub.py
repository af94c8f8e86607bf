"""All clients' talks on one engine.

The translator is touched only by one worker thread. The event loop hands it messages through
each client's inbox, and gets the replies back after every model step.
"""

import asyncio
import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from simulmask.errors import InputError
from simulmask.policies import Policy
from simulmask.serving.protocol import Close, Fatal, Mark, Reply, Text, describe
from simulmask.talks.events import Finished
from simulmask.talks.talk import Talk
from simulmask.text.segmenter import Segmenter
from simulmask.text.timed import Moment
from simulmask.text.units import count_units
from simulmask.translator import Translator

_log = logging.getLogger(__name__)


class Client:
    def __init__(self, translator: Translator, segmenter: Segmenter) -> None:
        self.outbox: asyncio.Queue[Reply | Fatal] = asyncio.Queue()
        self.is_gone = False
        self._translator = translator
        self._inbox: deque[tuple[Text | Mark, Moment, int]] = deque()
        self._posted = self._taken = 0  # words; each is counted up by one thread only
        self._has_ended = False
        self._opened = perf_counter()
        self.start(segmenter, None)

    def start(self, segmenter: Segmenter, policy: Policy | None) -> None:
        """Before any text. A sentence at a time, so that every client gets the same share."""
        self.talk = Talk(self._translator, segmenter, policy=policy, at_once=1)

    def has_room(self, message: Text | Mark, most_words: int) -> bool:
        """Wordless messages have room of their own, so that a full queue can still be ended."""
        queued, words = self._posted - self._taken + self.talk.waiting, self._words_in(message)
        return queued + words <= (most_words if words else 2 * most_words + 1)

    def post(self, message: Text | Mark) -> None:
        now, words = self._now(), max(self._words_in(message), 1)  # an empty one takes room too
        self._posted += words
        self._inbox.append((message, Moment(now, now), words))

    def exchange(self) -> list[Reply]:
        """On the worker thread: take in what was posted, and say what has happened."""
        for _ in range(len(self._inbox)):
            message, moment, words = self._inbox.popleft()
            if isinstance(message, Text):
                self.talk.feed(message.text, moment)
            else:
                self.talk.end_sentence(moment)
                self._has_ended = message.type == "end"
            self._taken += words
        events = self.talk.advance()
        for error in (one.translation.error for one in events if isinstance(one, Finished)):
            if error and not isinstance(error, InputError):
                _log.error("a sentence failed", exc_info=error)
        replies = [describe(event, self._now()) for event in events]
        if self._has_ended and self.talk.is_idle:
            self._has_ended = False
            replies.append({"type": "done"})
        return replies

    def _words_in(self, message: Text | Mark) -> int:
        text = message.text if isinstance(message, Text) else ""
        return count_units(text, self._translator.setup.request.source.unit)

    def _now(self) -> float:
        return perf_counter() - self._opened


class Hub:
    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        self.clients: set[Client] = set()
        self._has_work = asyncio.Event()
        self._is_busy = False

    def join(self, segmenter: Segmenter) -> Client:
        self.clients.add(client := Client(self.translator, segmenter))
        return client

    def post(self, client: Client, message: Text | Mark) -> None:
        client.post(message)
        self._has_work.set()

    def leave(self, client: Client) -> None:
        client.is_gone = True
        self._has_work.set()

    @property
    def streams(self) -> int:
        return sum(not client.is_gone for client in self.clients)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1, "engine") as worker:
            while await self._has_work.wait():
                self._has_work.clear()
                gone = {client for client in self.clients if client.is_gone}
                self.clients -= gone
                present = list(self.clients)
                replies = await loop.run_in_executor(worker, self._turn, present, gone)
                for client, own in zip(present, replies, strict=True):
                    for reply in own:
                        client.outbox.put_nowait(reply)
                if self._is_busy:
                    self._has_work.set()

    def _turn(self, present: list[Client], gone: set[Client]) -> list[list[Reply | Fatal]]:
        for client in gone:
            client.talk.cancel()
        try:
            before = [client.exchange() for client in present]
            self._is_busy = self.translator.step()
            after = [client.exchange() if self._is_busy else [] for client in present]
            return [[*first, *then] for first, then in zip(before, after, strict=True)]
        except Exception:
            _log.exception("a model step failed, so the open sentences were dropped")
            failure = Fatal("failed", "the model failed; connect again", Close.FAILED)
            replies: list[list[Reply | Fatal]] = [[failure] for _ in present]
            for client in present:
                client.talk.cancel()
            self.translator.restart(self.translator.engine.scheduler.batch_size)
            self._is_busy = False
            return replies
