"""Arriving text, cut into words and sentence ends."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from simulmask.declaring import Checked, setting
from simulmask.text.languages import Language
from simulmask.text.sentence_ends import SentenceEnds
from simulmask.text.source import MAX_CHARACTERS
from simulmask.text.units import Unit, UnitSplitter

LONGEST_WORD = 100  # characters; in running text, a longer one is read in parts
_CHARACTERS_PER_WORD = 3
_PAUSES = tuple(",;:，、；：،؛")


@dataclass(frozen=True)
class End:
    """The end of a sentence, among the words that a `Cutter` gives."""

    peeked: bool = False  # it took the next word to tell


Item = str | End


class Cutter(ABC):
    """Cuts one talk into words and `End`s, wherever its text is split between calls."""

    @abstractmethod
    def feed(self, text: str) -> list[Item]: ...

    @abstractmethod
    def end(self) -> list[Item]:
        """End the open sentence here, if there is one."""


@dataclass(frozen=True, kw_only=True)
class Segmenter(Checked, ABC):
    """The base of all ways to find sentences. A subclass makes a `Cutter` for each talk.

    Args:
        context: so many earlier sentences, with their translations, go before each new one.
    """

    context: int = setting(0, least=0)
    keeps_lines = False  # true if a sentence may not be split, or left out when empty

    @abstractmethod
    def cutter(self, language: Language) -> Cutter: ...


class Lines(Segmenter):
    """The `Segmenter` that takes each line as a sentence."""

    keeps_lines = True

    def cutter(self, language: Language) -> Cutter:
        return _LineCutter(language.unit)


@dataclass(frozen=True, kw_only=True)
class Auto(Segmenter):
    """The `Segmenter` that ends sentences at punctuation, an empty line, or after `max_words`.

    Example:
        >>> Auto().cutter(Language.from_code("en")).feed("Hi. Go on")
        [' Hi.', End(peeked=False), ' Go']
    """

    max_words: int = setting(60, least=1)

    def cutter(self, language: Language) -> Cutter:
        per_word = 1 if language.unit is Unit.WORD else _CHARACTERS_PER_WORD
        return _SentenceCutter(language, self.max_words * per_word)


class _LineCutter(Cutter):
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._line: UnitSplitter | None = None

    def feed(self, text: str) -> list[Item]:
        items: list[Item] = []
        for part in filter(None, re.split("(\n)", text)):
            self._line = self._line or UnitSplitter(self._unit, MAX_CHARACTERS)
            items += self.end() if part == "\n" else self._line.feed(part)
        return items

    def end(self) -> list[Item]:
        line, self._line = self._line, None
        return [*line.flush(), End()] if line else []


class _SentenceCutter(Cutter):
    def __init__(self, language: Language, limit: int) -> None:
        self._unit, self._limit = language.unit, limit
        self._ends = SentenceEnds(language)
        self._splitter = UnitSplitter(language.unit, LONGEST_WORD)
        self._words: list[str] = []
        self._line_is_empty = False

    def feed(self, text: str) -> list[Item]:
        items: list[Item] = []
        for part in filter(None, re.split("(\n)", text)):
            items += self._take(self._splitter.feed(part))
            if part == "\n" and self._line_is_empty:
                items += self.end()
            self._line_is_empty = part == "\n" or (self._line_is_empty and part.isspace())
        return items

    def end(self) -> list[Item]:
        return self._take(self._splitter.flush()) + self._close()

    def _take(self, words: list[str]) -> list[Item]:
        items: list[Item] = []
        for word in words:
            if self._opens_a_sentence(word):
                items += self._close(peeked=True)
            self._words.append(word if self._words or self._unit is Unit.WORD else word.lstrip())
            items.append(self._words[-1])
            is_full = len(self._words) >= self._limit or (self._is_long and word.endswith(_PAUSES))
            if self._ends.after(self._words) or is_full:
                items += self._close()
        return items

    def _opens_a_sentence(self, word: str) -> bool:
        if self._words and self._ends.before(word, self._words):
            return True
        return self._is_long and self._unit is Unit.CHARACTER and word.startswith(" ")

    @property
    def _is_long(self) -> bool:
        """From here on, a pause is a better place to cut than the limit."""
        return 4 * len(self._words) >= 3 * self._limit

    def _close(self, *, peeked: bool = False) -> list[Item]:
        words, self._words = self._words, []
        return [End(peeked)] if words else []
