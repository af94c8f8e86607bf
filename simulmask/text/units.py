"""The units in which text is read and lag is counted: words, or characters."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from enum import StrEnum
from itertools import accumulate

import regex

_IDEOGRAPHIC = r"\p{Han}\p{Hiragana}\p{Katakana}"
UNSPACED = rf"{_IDEOGRAPHIC}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}"  # for `regex`
UNSPACED_CHARACTER = regex.compile(rf"([{_IDEOGRAPHIC}])|[{UNSPACED}]")


class Unit(StrEnum):
    WORD = "word"
    CHARACTER = "character"

    @property
    def gap(self) -> str:
        """What stands between two of them."""
        return " " if self is Unit.WORD else ""


_UNIT_PATTERNS = {Unit.WORD: re.compile(r"\S+"), Unit.CHARACTER: re.compile(r"\S")}


def _canonical(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def clean(text: str) -> str:
    """One spelling for text that reads the same: composed accents, single plain spaces."""
    return " ".join(_canonical(text).split())


def unit_spans(text: str, unit: Unit) -> list[tuple[int, int]]:
    return [match.span() for match in _UNIT_PATTERNS[unit].finditer(text)]


def count_units(text: str, unit: Unit) -> int:
    return len(_UNIT_PATTERNS[unit].findall(text))


def units_per_word(text: str) -> int:
    """Roughly, by its script. Chinese and Japanese need fewer characters than alphabets do."""
    letter = UNSPACED_CHARACTER.search(text)
    return (2 if letter[1] else 5) if letter else 1


def unit_chunks(chunks: Sequence[str], unit: Unit) -> list[tuple[int, int]]:
    """For each unit of the joined text, the indices of its first and last chunk."""
    ends = list(accumulate(map(len, chunks)))
    spans = unit_spans("".join(chunks), unit)
    return [(bisect_left(ends, start + 1), bisect_left(ends, end)) for start, end in spans]


class UnitSplitter:
    """Cuts arriving text into units that carry their leading space.

    Every word has one. A character has one only where the text did. A word of more than
    `longest` characters comes in parts.
    """

    def __init__(self, unit: Unit, longest: int | None = None) -> None:
        self._word = re.compile(rf"\S{{1,{longest or ''}}}")
        self._unit = unit
        self._unfinished = ""
        self._started = False

    def feed(self, text: str) -> list[str]:
        """The units that `text` completes. A word is complete once whitespace follows it."""
        text = _canonical(self._unfinished + text)
        if self._unit is Unit.WORD:
            words = self._word.findall(text)
            self._unfinished = words.pop() if words and not text[-1].isspace() else ""
            return [f" {word}" for word in words]
        text = re.sub(r"\s+", " ", text if self._started else text.lstrip())
        self._started = self._started or bool(text)
        self._unfinished = " " if text.endswith(" ") else ""
        return re.findall(r" ?\S", text)

    def flush(self) -> list[str]:
        return self.feed(" ")


def split_units(text: str, unit: Unit, longest: int | None = None) -> list[str]:
    return UnitSplitter(unit, longest).feed(f"{text} ")


def with_bare_ampersands(text: str) -> str:
    """Escaped, or HTML's rules would read `&notes` as `¬es`."""
    return re.sub(r"&(?!#\d{1,7};|#[xX][\da-fA-F]{1,6};|[a-zA-Z]\w{1,30};)", "&amp;", text)
