"""The last look at a chunk, before a policy may write it. It keeps no state."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from simulmask.models.setup import Setup
from simulmask.text.characters import Carrier
from simulmask.text.loops import ending
from simulmask.text.protections import Protection
from simulmask.text.spelling import completed
from simulmask.text.units import Unit, count_units, units_per_word
from simulmask.text.vocabulary import HOLE

_WORD_WITH_HOLE = regex.compile(rf"[\p{{L}}\p{{M}}]*{HOLE}[\p{{L}}\p{{M}}{HOLE}]*")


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
        self.shown = self._carrier.shown

    def has_text(self, words: Sequence[str]) -> bool:
        """False while there is nothing to translate, from which a model would invent."""
        return any(character.isalnum() for word in words for character in self.shown(word))

    def judge(self, chunk: str, words: Sequence[str], target: str) -> Verdict:
        text = self._carrier.restored(chunk, words, target)
        acts = {Protection.CHARACTERS} if text != chunk else set()
        while word := _WORD_WITH_HOLE.search(text):
            before = target + text[: word.start()]
            if not (filled := self._filled(word[0], words, before)).text:
                return filled
            text = text[: word.start()] + filled.text + text[word.end() :]
            acts.update(filled.acts)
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

    def _filled(self, word: str, words: Sequence[str], target: str) -> Verdict:
        if copied := self._carrier.copied(word, words, target, loosely=False):
            return Verdict(copied, (Protection.CHARACTERS,))
        if spelt := completed(word, self._target, self._vocabulary):
            return Verdict(spelt, (Protection.SPELLING,))
        copied = self._carrier.copied(word, words, target, loosely=True)
        return Verdict(copied, (Protection.CHARACTERS if copied else Protection.SPELLING,))

    def _source_words_for(self, target: str, words: Sequence[str]) -> float:
        """About how far into the source a target has come."""
        units = count_units(target, self._target.unit)
        if Unit.CHARACTER not in (self._source.unit, self._target.unit):
            return units
        return units * units_per_word("".join(words)) / units_per_word(target)
