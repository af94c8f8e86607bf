"""The marks of subtitles, which a model might drop, put back around its translations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

from simulmask.decoding.results import Chunk, Event, Finished, Tentative, Written
from simulmask.media.subtitles.passages import Passage
from simulmask.text.revisions import Revision, Screen, last_changes
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.units import Unit, count_units, split_units, unit_chunks

T = TypeVar("T")


class Marker:
    """For one talk that was fed these passages. Marks count as words that were read and written."""

    def __init__(
        self, passages: Sequence[Passage], source: Unit, target: Unit, *, by_line: bool = False
    ) -> None:
        self._source, self._target, self._by_line = source, target, by_line
        # A sentence is placed by the letters before it, however its segmenter cuts words.
        self._ends = ends = list(
            accumulate(_letters(word.text for word in one.words) for one in passages)
        )
        self._starting = dict(zip([0, *ends], passages, strict=False))
        self._closings = {end: one.closing for end, one in zip(ends, passages, strict=True)}
        self._letters = self._words = self._marks = 0  # of the finished sentences

    def follow(self, events: Iterable[Event]) -> Iterator[Event]:
        written = ""
        for event in events:
            if isinstance(event, Finished):
                event = self.marked(event)
                if rest := "".join(chunk.text for chunk in event.chunks)[len(written) :]:
                    yield replace(event.chunks[-1], text=rest)
                written = ""
            elif isinstance(event, Written | Tentative):
                if self._is_bare_mark:
                    continue
                event = event if written else replace(event, text=self._opening + event.text)
                written += event.text * isinstance(event, Written)
            yield event

    def marked(self, sentence: Finished) -> Finished:
        """The next sentence of the talk."""
        opening, is_bare_mark = self._opening, self._is_bare_mark
        self._letters += _letters(sentence.words)
        if self._by_line:  # a line that fails has lost the words for which there was no room
            self._letters = self._ends[sentence.sentence]
        if not sentence.words:
            return sentence
        closing = self._closings.get(self._letters, "")
        chunks = [replace(chunk, delay=chunk.delay + self._marks) for chunk in sentence.chunks]
        marked = replace(sentence, chunks=chunks)
        if is_bare_mark:
            blank = replace(marked.translation, capped=False, unwritable_tokens=0, error=None)
            blank = replace(blank, revisions=blank.revisions and [])
            marked = replace(marked, chunks=[], translation=blank)
            marked = self._with_target_marks(marked, opening, "", 0)
        elif opening or closing:
            lead = count_units(f"{opening}x", self._source) - 1
            marked = self._with_source_marks(marked, opening + sentence.source + closing, lead)
            marked = self._with_target_marks(marked, opening, closing, lead)
        self._words += len(marked.words)
        self._marks += len(marked.words) - len(sentence.words)
        return marked

    @property
    def _opening(self) -> str:
        return passage.opening if (passage := self._starting.get(self._letters)) else ""

    @property
    def _is_bare_mark(self) -> bool:
        return bool((passage := self._starting.get(self._letters)) and passage.is_bare_mark)

    def _with_source_marks(self, sentence: Finished, source: str, lead: int) -> Finished:
        """`lead` words come before those that the model read."""
        words, result = split_units(source, self._source, LONGEST_WORD), sentence.translation
        reads = _padded(result.timing.reads or [0.0], lead, len(words))
        return replace(
            sentence,
            words=words,
            moments=_padded(sentence.moments, lead, len(words)),
            chunks=[replace(chunk, delay=chunk.delay + lead) for chunk in sentence.chunks],
            translation=replace(
                result, source_length=len(words), timing=replace(result.timing, reads=reads)
            ),
        )

    def _with_target_marks(
        self, sentence: Finished, opening: str, closing: str, lead: int
    ) -> Finished:
        result, unit, length = sentence.translation, self._target, len(sentence.words)
        heard, total = sentence.moments[-1].end, result.timing.total
        last = Written(sentence.sentence, closing, self._words + length, heard, total)
        first, *others = (
            [*sentence.chunks, last] if closing or not sentence.chunks else sentence.chunks
        )
        written = [replace(first, text=opening + first.text), *others]
        chunks = [Chunk(chunk.text, chunk.delay - self._words) for chunk in written]
        text = "".join(texts := [chunk.text for chunk in chunks])
        delays = [chunks[end].delay for _, end in unit_chunks(texts, unit)]
        writes = _padded(
            result.timing.writes or [total], count_units(f"{opening}x", unit) - 1, len(delays)
        )
        timing = replace(result.timing, writes=writes)
        result = replace(result, text=text, chunks=chunks, delays=delays, timing=timing)
        if result.revisions is not None:
            states = [*_states(result.revisions, opening, lead, unit), (text, length, 1000 * total)]
            screen = Screen(unit)
            revisions = [change for state in states if (change := screen.show(*state))]
            result = replace(
                result, revisions=revisions, last_changes=last_changes(revisions, unit)
            )
        return replace(sentence, translation=result, chunks=written)


def _states(
    revisions: Iterable[Revision], opening: str, lead: int, unit: Unit
) -> Iterator[tuple[str, float, float]]:
    """What the screen showed after each, with its delay and clock."""
    shown: list[str] = []
    for revision in revisions:
        shown[revision["kept"] :] = split_units(revision["added"], unit)
        yield opening + "".join(shown).lstrip(), revision["delay"] + lead, revision["clock"]


def _letters(words: Iterable[str]) -> int:
    return count_units("".join(words), Unit.CHARACTER)


def _padded(values: list[T], lead: int, length: int) -> list[T]:
    """A mark takes the value of the word beside it."""
    return (values[:1] * lead + values + values[-1:] * length)[:length]
