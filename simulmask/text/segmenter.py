"""Arriving text, cut into words and sentence ends."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import inf

from simulmask.declaring import Checked, setting
from simulmask.text.clauses import Clauses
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
    is_guessed: bool = field(default=False, repr=False)  # no punctuation marks it


Item = str | End
_GUESSED = End(peeked=True, is_guessed=True)


class Cutter(ABC):
    """Cuts one talk into words and `End`s, wherever its text is split between calls."""

    @abstractmethod
    def feed(self, text: str) -> list[Item]: ...

    @abstractmethod
    def end(self) -> list[Item]:
        """End the open sentence here, if there is one."""

    def protect(self) -> None:  # noqa: B027
        """From now on, also cut text that has no punctuation."""

    def pause(self) -> list[Item]:
        """Take in that the speaker has paused."""
        return []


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
        self._sentences = SentenceFinder(language, limit)
        self._splitter = UnitSplitter(language.unit, LONGEST_WORD)
        self._line_is_empty = False

    def protect(self) -> None:
        self._sentences.finds_clauses = True

    def feed(self, text: str) -> list[Item]:
        items: list[Item] = []
        for part in filter(None, re.split("(\n)", text)):
            items += self._take(self._splitter.feed(part))
            if part == "\n" and self._line_is_empty:
                items += self.end()
            self._line_is_empty = part == "\n" or (self._line_is_empty and part.isspace())
        return items

    def pause(self) -> list[Item]:
        if not self._sentences.ends_at_a_pause:
            return []
        return self._take(self._splitter.flush()) + self._sentences.close(_GUESSED)

    def end(self) -> list[Item]:
        return self._take(self._splitter.flush()) + self._sentences.close()

    def _take(self, words: list[str]) -> list[Item]:
        return [item for word in words for item in self._sentences.take(word)]


class SentenceFinder:
    """Puts an `End` after each sentence's words. None gets more than `limit` of them."""

    def __init__(
        self, language: Language, limit: float = inf, *, finds_clauses: bool = False
    ) -> None:
        self.finds_clauses = finds_clauses
        self._unit, self._limit = language.unit, limit
        self._ends, self._clauses = SentenceEnds(language), Clauses(language)
        self._words: list[str] = []

    def take(self, word: str) -> list[Item]:
        items: list[Item] = []
        if self._opens_a_sentence(word):
            items += self.close(End(peeked=True))
        elif self.finds_clauses and self._clauses.ends_before(word, self._words):
            items += self.close(_GUESSED)
        self._words.append(word if self._words or self._unit is Unit.WORD else word.lstrip())
        self._clauses.take(word)
        items.append(self._words[-1])
        is_full = len(self._words) >= self._limit or (self._is_long and word.endswith(_PAUSES))
        return items + self.close() if self._ends.after(self._words) or is_full else items

    @property
    def ends_at_a_pause(self) -> bool:
        return self.finds_clauses and self._clauses.is_unpunctuated

    def close(self, end: End | None = None) -> list[Item]:
        words, self._words = self._words, []
        return [end or End()] if words else []

    def _opens_a_sentence(self, word: str) -> bool:
        if self._words and self._ends.before(word, self._words):
            return True
        return self._is_long and self._unit is Unit.CHARACTER and word.startswith(" ")

    @property
    def _is_long(self) -> bool:
        """From here on, a pause is a better place to cut than the limit."""
        return 4 * len(self._words) >= 3 * self._limit
