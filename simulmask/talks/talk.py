"""A source that need never end."""

from collections import deque
from collections.abc import Iterable, Iterator

from simulmask.decoding.context import Context
from simulmask.errors import InputError
from simulmask.policies import Policy
from simulmask.talks.events import Event
from simulmask.talks.sentence import Sentence
from simulmask.text.segmenter import Auto, End, Item, Segmenter
from simulmask.text.timed import Moment, TimedText
from simulmask.translator import Translator

MAX_OPEN_SENTENCES = 4096  # finished ones wait behind a slow one; this bounds them
_UNTIMED = Moment()


class Talk:
    """Feed it text, call the translator's `step`, and take what happened from `advance`.

    Sentences that are already waiting share the batch, `at_once` at most. With context they go
    one by one. Nothing is kept of a sentence once it has been told and has left the context.
    """

    def __init__(
        self,
        translator: Translator,
        segmenter: Segmenter | None = None,
        *,
        policy: Policy | None = None,
        at_once: int = MAX_OPEN_SENTENCES,
    ) -> None:
        self._translator, self._policy = translator, policy
        self._segmenter = segmenter = segmenter or Auto()
        self._at_once = 1 if segmenter.context else at_once
        self._cutter = segmenter.cutter(translator.setup.request.source)
        self._waiting: deque[tuple[Item, Moment]] = deque()
        self._open: deque[Sentence] = deque()
        self._earlier: deque[tuple[list[str], str]] = deque(maxlen=segmenter.context)
        self._sentences = self._words = 0  # those that have been told
        self._moment = _UNTIMED

    def feed(self, text: str, moment: Moment = _UNTIMED) -> None:
        """Add text, cut anywhere. The words that it completes get `moment`."""
        self._moment = moment
        self._waiting += ((item, moment) for item in self._cutter.feed(text))

    def end_sentence(self, moment: Moment | None = None) -> None:
        """Say that the open sentence is complete, as at the end of the input."""
        self._waiting += ((item, moment or self._moment) for item in self._cutter.end())

    @property
    def waiting(self) -> int:
        """Words and sentence ends that no stream has yet."""
        return len(self._waiting)

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self._open)

    def advance(self) -> list[Event]:
        events: list[Event] = []
        while True:
            self._hand_over()
            if not self._open:
                return events
            first = self._open[0]
            first.stream.advance()
            events += first.news(self._sentences, self._words)
            if not first.stream.is_finished:
                return events
            if not (self._segmenter.keeps_lines or first.stream.error):
                self._save_unread(first)
            if first.end is None:
                return events
            events += self._retire(self._open.popleft())

    def follow(self, pieces: Iterable[str | TimedText]) -> Iterator[Event]:
        """Translate to the end, pulling a piece of text only when there is nothing else to do."""
        try:
            for piece in pieces:
                self.feed(*(TimedText(piece) if isinstance(piece, str) else piece))
                yield from self.catch_up()
            self.end_sentence()
            yield from self.catch_up()
        finally:
            self.cancel()

    def catch_up(self) -> Iterator[Event]:
        """Do all that can be done with the text so far."""
        yield from self.advance()
        while self._translator.step():
            yield from self.advance()

    def cancel(self) -> None:
        for sentence in self._open:
            sentence.stream.cancel()
        self._open.clear()
        self._waiting.clear()

    def _hand_over(self) -> None:
        while self._waiting:
            if not self._open or self._open[-1].end:
                has_room = len(self._open) < self._at_once and self._translator.has_room
                if self._open and not has_room:
                    return
                self._open.append(self._new_sentence())
            sentence, (item, moment) = self._open[-1], self._waiting.popleft()
            if isinstance(item, End):
                sentence.close(item, moment)
                continue
            try:
                sentence.add(item, moment)
            except InputError as error:
                if self._segmenter.keeps_lines or not sentence.moments:
                    sentence.fail(error)
                else:
                    sentence.close(End(peeked=True), moment)
                    self._waiting.appendleft((item, moment))

    def _new_sentence(self) -> Sentence:
        context = Context.of(list(self._earlier), self._translator.setup)
        return Sentence(self._translator.open(policy=self._policy, context=context))

    def _save_unread(self, stopped: Sentence) -> None:
        """The cap on output may stop a stream before its source is used up."""
        if stopped.moments and not (
            stopped.end and stopped.stream.words_read == len(stopped.moments)
        ):
            self._open.insert(1, rest := self._new_sentence())
            stopped.move_unread_to(rest)

    def _retire(self, sentence: Sentence) -> list[Event]:
        done = sentence.finished(self._sentences)
        if not (done.words or done.translation.error or self._segmenter.keeps_lines):
            return []
        self._sentences += 1
        self._words += len(done.words)
        if done.translation.capped or done.translation.error or not done.chunks:
            self._earlier.clear()  # or the next sentence would carry on the trouble
        else:
            self._earlier.append((done.words, done.translation.text))
        return [done]
