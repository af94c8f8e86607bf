"""All clients' talks on one engine.

The translator is touched only by one worker thread. The event loop hands it messages through
each client's inbox, and gets the replies back after every model step.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any, TypeVar

from simulmask.decoding.results import Finished
from simulmask.errors import InputError
from simulmask.serving.protocol import Close, Fatal, Mark, Reply, Text, describe
from simulmask.talks.talk import Talk
from simulmask.text.segmenter import Segmenter
from simulmask.text.timed import Moment
from simulmask.text.units import count_units
from simulmask.translator import Translator

_log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 60  # for one step, before the worker counts as hung
T = TypeVar("T")
Addressed = tuple["Client", Reply | Fatal]


class Client:
    def __init__(self, translator: Translator, segmenter: Segmenter) -> None:
        self.outbox: asyncio.Queue[Reply | Fatal] = asyncio.Queue()
        self.is_gone = False
        self._translator = translator
        self._inbox: deque[tuple[Text | Mark, Moment, int]] = deque()
        self._posted = self._taken = 0  # words; each is counted up by one thread only
        self._has_ended = False
        self._opened, self._last_posted = perf_counter(), 0.0
        self._segmenter, self._unit = segmenter, translator.setup.task.source.unit
        self._talk: Talk | None = None

    def start(self, segmenter: Segmenter, settings: Mapping[str, Any]) -> Talk:
        """On the worker thread, before any text. A sentence at a time gives all an equal share."""
        self._talk = Talk(self._translator, segmenter, at_once=1, **settings)
        self._unit = self._talk.setup.task.source.unit
        return self._talk

    def cancel(self) -> None:
        if self._talk:
            self._talk.cancel()

    def has_room(self, message: Text | Mark, most_words: int) -> bool:
        """Wordless messages have room of their own, so that a full queue can still be ended."""
        queued = self._posted - self._taken + (self._talk.waiting if self._talk else 0)
        words = self._words_in(message)
        return queued + words <= (most_words if words else 2 * most_words + 1)

    def post(self, message: Text | Mark) -> None:
        now, words = self._now(), max(self._words_in(message), 1)  # an empty one takes room too
        self._posted += words
        # A recogniser's words come in bursts, so the gaps between them are not the speaker's.
        pause_ms = message.pause_ms if isinstance(message, Text) else None
        start = now if pause_ms is None else self._last_posted + pause_ms / 1000
        self._inbox.append((message, Moment(start, now), words))
        self._last_posted = now

    def exchange(self) -> list[Reply]:
        """On the worker thread: take in what was posted, and say what has happened."""
        talk = self._talk or self.start(self._segmenter, {})
        for _ in range(len(self._inbox)):
            message, moment, words = self._inbox.popleft()
            if isinstance(message, Text):
                talk.feed(message.text, moment)
            else:
                talk.end_sentence(moment)
                self._has_ended = message.type == "end"
            self._taken += words
        events = talk.advance()
        for event in events:
            error = event.translation.error if isinstance(event, Finished) else None
            if error and not isinstance(error, InputError):
                _log.error("a sentence failed", exc_info=error)
        replies = [describe(event, self._now()) for event in events]
        if self._has_ended and talk.is_idle:
            self._has_ended = False
            replies.append({"type": "done"})
        return replies

    def _words_in(self, message: Text | Mark) -> int:
        text = message.text if isinstance(message, Text) else ""
        return count_units(text, self._unit)

    def _now(self) -> float:
        return perf_counter() - self._opened


class Hub:
    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        self.clients: set[Client] = set()
        self._has_work = asyncio.Event()
        self._is_busy = self._has_crashed = False
        self._worker = ThreadPoolExecutor(1, "engine")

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

    async def on_worker(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)

    async def is_healthy(self) -> bool:
        """True if the worker answers and, after a failed step, a word can still be translated."""
        try:
            return await asyncio.wait_for(self.on_worker(self._can_translate), _PATIENCE_SECONDS)
        except TimeoutError:
            return False
        finally:
            self._has_work.set()  # the trial may have moved other sentences on

    async def run(self) -> None:
        with self._worker:
            while await self._has_work.wait():
                self._has_work.clear()
                gone = {client for client in self.clients if client.is_gone}
                self.clients -= gone
                for client, reply in await self.on_worker(
                    self._exchange_and_step, list(self.clients), gone
                ):
                    client.outbox.put_nowait(reply)
                if self._is_busy:
                    self._has_work.set()

    def _can_translate(self) -> bool:
        if self._has_crashed or self.translator.engine.backend.has_just_failed:
            try:
                self.translator.translate(["Hello"], max_target_tokens=1)
            except Exception:
                return False
            self._has_crashed = False
        return True

    def _exchange_and_step(self, present: list[Client], gone: set[Client]) -> list[Addressed]:
        """The engine contains a failed step itself. What is caught here lies outside of one."""
        for client in gone:
            client.cancel()
        replies = [reply for client in present for reply in _exchange(client)]
        try:
            self._is_busy = self.translator.step()
        except Exception:
            self._is_busy, self._has_crashed = False, True
            return replies + _dropped(present)
        return replies + [reply for client in present for reply in _exchange(client)]


def _exchange(client: Client) -> list[Addressed]:
    try:
        return [(client, reply) for reply in client.exchange()]
    except Exception:  # a user's segmenter may raise anything
        return _dropped([client])


def _dropped(clients: list[Client]) -> list[Addressed]:
    _log.exception("%d talk(s) had to be dropped", len(clients))
    for client in clients:
        client.cancel()
    advice = "the server failed; connect again"
    return [(client, Fatal("failed", advice, Close.FAILED)) for client in clients]
