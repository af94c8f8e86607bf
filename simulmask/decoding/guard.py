"""The last look at a chunk, before a policy may write it. It keeps no state."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from simulmask.models.setup import Setup
from simulmask.text.characters import Carrier
from simulmask.text.loops import ending, runaway_start
from simulmask.text.protections import Protection
from simulmask.text.spelling import completed
from simulmask.text.units import Unit, count_units, units_per_word
from simulmask.text.vocabulary import HOLE

_WORD_WITH_HOLE = regex.compile(rf"[\p{{L}}\p{{M}}]*{HOLE}[\p{{L}}\p{{M}}{HOLE}]*")
_AT_A_START = regex.compile(r"(^|[.!?«“\"(])\s*$")  # of a sentence, where `À` may stand


class Verdict(NamedTuple):
    text: str | None  # to write; None if the model has to choose again
    acts: tuple[Protection, ...] = ()
    is_echo: bool = False  # so it may be the start of a loop
    loop_start: int | None = None  # in the target, perhaps before this chunk


class Guard:
    """For one model and pair. `words` are those read of a sentence, `target` its text so far."""

    def __init__(self, setup: Setup) -> None:
        self._source, self._target = setup.task.source, setup.task.target
        self._vocabulary = setup.vocabulary.target_side
        self._carrier = Carrier(setup.vocabulary, self._source)

    def shown(self, word: str) -> str:
        """What the model gets of a source word."""
        return self._carrier.shown(word)

    def has_text(self, words: Sequence[str]) -> bool:
        """False while there is nothing to translate, from which a model would invent."""
        return any(character.isalnum() for word in words for character in self.shown(word))

    def judge(self, chunk: str, words: Sequence[str], target: str) -> Verdict:
        text = self._carrier.restored(chunk, words, target)
        acts = {Protection.CHARACTERS} if text != chunk else set()
        while word := _WORD_WITH_HOLE.search(text):
            before, after = text[: word.start()], text[word.end() :]
            filled, act = self._filled(word[0], words, target + before, after)
            if filled is None:
                return Verdict(None, (act,))
            text = before + filled + after if filled else before + after.lstrip()
            acts.add(act)
        is_echo, loop_start = ending("".join(words), target + text)
        if loop_start is not None:
            return Verdict(None, (Protection.LOOPS,), loop_start=loop_start)
        gap = self._target.unit.gap
        if text.startswith(gap) or not target:
            place = self._source_words_for(target, words)
            if pictures := self._carrier.pictures_due(words, target, place):
                word = text.lstrip()
                text = text.removesuffix(word) + gap.join([*pictures, word])
                acts.add(Protection.CHARACTERS)
        return Verdict(text, tuple(acts), is_echo)

    def is_long_enough(self, words: Sequence[str], target: str) -> bool:
        return self._source_words_for(target, words) >= len(words)

    def rest(self, words: Sequence[str], target: str) -> list[str]:
        """What a sentence that is over has yet to get from its source."""
        if not self.has_text(words):
            return ["".join(words).strip()]
        return self._carrier.owed(words, target)

    def _filled(
        self, word: str, words: Sequence[str], before: str, after: str
    ) -> tuple[str | None, Protection]:
        """A hole that stands alone before a word, and for nothing, is left out."""
        if copied := self._carrier.copied(word, words, before, loosely=False):
            return copied, Protection.CHARACTERS
        may_be_a_word = word != HOLE or (_AT_A_START.search(before) and after[:2].islower())
        if may_be_a_word and (spelt := completed(word, self._target, self._vocabulary)):
            return spelt, Protection.SPELLING
        if copied := self._carrier.copied(word, words, before, loosely=True):
            return copied, Protection.CHARACTERS
        is_stray = word == HOLE and after[:1].isspace() and HOLE not in after[:2]
        return "" if is_stray else None, Protection.SPELLING

    def _source_words_for(self, target: str, words: Sequence[str]) -> float:
        """About how far into the source a target has come."""
        units = count_units(target, self._target.unit)
        if Unit.CHARACTER not in (self._source.unit, self._target.unit):
            return units
        return units * units_per_word("".join(words)) / units_per_word(target)


class LoopGuard(Guard):
    """For a source of sound, of which no text is known: it only keeps the model out of loops."""

    def shown(self, word: str) -> str:
        return word

    def has_text(self, words: Sequence[str]) -> bool:
        return True

    def judge(self, chunk: str, words: Sequence[str], target: str) -> Verdict:
        if (start := runaway_start(target + chunk)) is None:
            return Verdict(chunk)
        return Verdict(None, (Protection.LOOPS,), loop_start=start)

    def is_long_enough(self, words: Sequence[str], target: str) -> bool:
        return False

    def rest(self, words: Sequence[str], target: str) -> list[str]:
        return []
