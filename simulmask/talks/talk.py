"""A source that need never end."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import itemgetter
from typing import Any, NamedTuple

from simulmask.attention.tape import Tape
from simulmask.decoding.context import Context, Turn
from simulmask.decoding.results import Event, Finished, Translation, Written
from simulmask.decoding.settings import takes_settings
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError
from simulmask.media.live import Inbox
from simulmask.media.sound_blocks import UtteranceCutter
from simulmask.talks.about import check_about
from simulmask.text.protections import Protection
from simulmask.text.segmenter import Auto, End, Item, Segmenter
from simulmask.text.timed import UNTIMED, Moment, TimedText
from simulmask.text.units import clean, split_units
from simulmask.translator import Translator

MAX_OPEN_SENTENCES = 4096  # finished ones wait behind a slow one; this bounds them
PAUSE = 0.6  # seconds of silence that end a sentence, where there is no punctuation


class _Sentence(NamedTuple):
    stream: Stream
    untold: deque[Event]  # its events wait until those of the sentences before it have been told
    told: list[Written]


class Talk:
    """Running text of any length, translated sentence by sentence as it arrives.

    Feed it text, call the translator's `step`, and take the events from `advance`; or let `follow`
    do all three. Sentences count from 0, and delays from the talk's start. Nothing is kept of a
    sentence once it has been told and has left the context.

    Args:
        translator: it may serve other talks too.
        segmenter: finds the sentence ends; by default `Auto()`.
        at_once: the most waiting sentences that share the batch. With context they go one by one.
        simulated: text that is fed at once counts as arriving word by word, and each gets a tail.
        earlier: sentences with their translations. The context begins with the latest of them.
        **settings: the `Settings` of its sentences.

    Example:
        >>> events = Talk(translator).follow(["Good ni", "ght. Thanks."])
        >>> [event.translation.text for event in events if isinstance(event, Finished)]
        ['Gute Nacht.', 'Vielen Dank.']
    """

    @takes_settings
    def __init__(
        self,
        translator: Translator,
        segmenter: Segmenter | None = None,
        *,
        at_once: int = MAX_OPEN_SENTENCES,
        simulated: bool = False,
        earlier: Sequence[tuple[str, str]] = (),
        **settings: Any,
    ) -> None:
        self._translator, self._settings = translator, settings
        self._is_simulated = simulated
        own = translator.settings.override(**settings)
        if own.about:
            check_about(own.about, translator.rules(**settings | {"about": ""}).setup)
        self.setup = translator.rules(**settings).setup
        self._segmenter = segmenter = segmenter or Auto()
        self._at_once = 1 if segmenter.context else at_once
        hears = self.setup.family.hears
        self._cutter = UtteranceCutter() if hears else segmenter.cutter(self.setup.task.source)
        if own.protect:
            self._cutter.protect()
        self._waiting: deque[tuple[Item, Moment]] = deque()
        self._open: deque[_Sentence] = deque()
        kept, turns = translator.engine.backend.kept, self._turns(earlier)
        self._context = Context(self.setup, segmenter.context, kept, turns)
        self._sentences = self._words = 0  # those that have been told
        self._moment = UNTIMED

    def feed(self, text: str, moment: Moment = UNTIMED) -> None:
        """Add text, cut anywhere. The words that it completes get `moment`."""
        if moment.start - self._moment.end >= PAUSE:
            self._waiting += ((item, moment) for item in self._cutter.pause())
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
        """What has happened since the last call, in order."""
        events: list[Event] = []
        while True:
            self._hand_over()
            if not self._open:
                return events
            stream = (first := self._open[0]).stream
            stream.advance()  # what needs no model need not wait for a step
            events += self._tell(first)
            if not stream.is_finished:
                return events
            if not (self._segmenter.keeps_lines or stream.error):
                self._save_unread(stream)
            if not stream.source.is_closed:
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

    def follow_inbox(self, inbox: Inbox[TimedText]) -> Iterator[Event]:
        """As `follow`, but takes in text while the batch has room, and waits only when idle."""
        is_busy = False
        while not (inbox.is_drained and self.is_idle):
            while not (self.waiting or inbox.is_drained):
                piece = inbox.take(wait=not is_busy)
                if inbox.is_drained:
                    self.end_sentence()
                elif piece is None:
                    break
                else:
                    self.feed(*piece)
                is_busy = True
                yield from self.advance()
            is_busy = self._translator.step()
            yield from self.advance()
        if inbox.error:
            raise inbox.error

    def catch_up(self) -> Iterator[Event]:
        """Do all that can be done with the text so far."""
        yield from self.advance()
        while self._translator.step():
            yield from self.advance()

    def cancel(self) -> None:
        """Drop all that is not yet translated."""
        for sentence in self._open:
            sentence.stream.cancel()
        self._open.clear()
        self._waiting.clear()
        self._context.release()

    def _turns(self, earlier: Sequence[tuple[str, str]]) -> list[Turn]:
        pairs = [(clean(source), clean(target)) for source, target in earlier]
        if pairs and not self._segmenter.context:
            raise InputError("earlier sentences need a segment.context")
        if not all(map(all, pairs)):
            raise InputError("each earlier sentence needs a source and a translation")
        return [
            Turn.written(split_units(source, self.setup.task.source.unit), target, self.setup)
            for source, target in pairs[-self._segmenter.context :]
        ]

    def _hand_over(self) -> None:
        while self._waiting:
            if not self._open or self._open[-1].stream.source.is_closed:
                has_room = len(self._open) < self._at_once and self._translator.has_room
                if self._open and not has_room:
                    return
                self._open.append(self._new_sentence())
            stream, (item, moment) = self._open[-1].stream, self._waiting.popleft()
            if isinstance(item, End):
                stream.source.close(moment, peeked=item.peeked)
                stream.reader.acts[Protection.CLAUSES] += item.is_guessed
                continue
            try:
                stream.source.add([item], moment)
            except InputError as error:
                if self._segmenter.keeps_lines or not stream.source.words:
                    stream.fail(error)
                else:
                    stream.source.close(moment, peeked=True)
                    self._waiting.appendleft((item, moment))

    def _new_sentence(self) -> _Sentence:
        untold = deque[Event]()

        def listen(event: Event) -> None:
            untold.append(event)
            if isinstance(event, Finished):
                self._remember(stream, event.translation)

        stream = self._translator.open(tape=self._next_tape(), on_event=listen, **self._settings)
        stream.source.is_simulated = self._is_simulated
        return _Sentence(stream, untold, [])

    def _next_tape(self) -> Tape:
        """A line cannot be split, so the context gives way to one that is known to be long."""
        tape = self._context.lend()
        if not (self._segmenter.keeps_lines and tape.context_source_tokens):
            return tape
        line = takewhile(lambda item: not isinstance(item, End), map(itemgetter(0), self._waiting))
        try:
            self.setup.new_source(tape.context_source_tokens).add(list(map(str, line)))
        except InputError:
            self._context.turns = ()
            return self._context.lend()
        return tape

    def _remember(self, stream: Stream, result: Translation) -> None:
        turns = [
            Turn.of(own.tape, list(map(own.shown, own.words)), own.written.strip())
            for own in stream.sentences
            if own.tape.written
        ]
        if result.capped or result.error or not result.chunks:
            self._context.turns, turns = (), []  # or the next sentence would carry on the trouble
        self._context.add(turns, stream.sentences[-1].tape)

    def _tell(self, first: _Sentence) -> Iterator[Event]:
        """A stream's `Finished` is left out: the talk's own comes once all its words have."""
        while first.untold:
            event = replace(first.untold.popleft(), sentence=self._sentences)
            if isinstance(event, Written):
                first.told.append(replace(event, delay=self._words + event.delay))
                yield first.told[-1]
            elif not isinstance(event, Finished):
                yield event

    def _save_unread(self, stopped: Stream) -> None:
        """The cap on output may stop a stream before its source is used up."""
        source = stopped.source
        if source.words and not (source.is_closed and stopped.words_read == len(source.words)):
            self._open.insert(1, rest := self._new_sentence())
            source.move_rest(stopped.words_read, rest.stream.source)

    def _retire(self, sentence: _Sentence) -> list[Event]:
        source, result = sentence.stream.source, sentence.stream.result()
        words = list(map(str, source.words))  # which lets go of any sound
        done = Finished(self._sentences, words, source.moments, result, sentence.told)
        if not (done.words or done.translation.error or self._segmenter.keeps_lines):
            return []
        self._sentences += 1
        self._words += len(done.words)
        return [done]
