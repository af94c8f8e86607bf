"""The units in which text is read and lag is counted: words, or characters."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from enum import StrEnum
from itertools import accumulate


class Unit(StrEnum):
    WORD = "word"
    CHARACTER = "character"


_UNIT_PATTERNS = {Unit.WORD: re.compile(r"\S+"), Unit.CHARACTER: re.compile(r"\S")}


def _canonical(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def clean(text: str) -> str:
    """One spelling for text that reads the same: composed accents, single plain spaces."""
    return " ".join(_canonical(text).split())


def count_units(text: str, unit: Unit) -> int:
    return len(_UNIT_PATTERNS[unit].findall(text))


def unit_chunks(chunks: Sequence[str], unit: Unit) -> list[tuple[int, int]]:
    """For each unit of the joined text, the indices of its first and last chunk."""
    ends = list(accumulate(map(len, chunks)))
    units = _UNIT_PATTERNS[unit].finditer("".join(chunks))
    return [(bisect_left(ends, one.start() + 1), bisect_left(ends, one.end())) for one in units]


class UnitSplitter:
    """Cuts arriving text into units that carry their leading space.

    Every word has one. A character has one only where the text did.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._unfinished = ""
        self._started = False

    def feed(self, text: str) -> list[str]:
        """The units that `text` completes. A word is complete once whitespace follows it."""
        text = _canonical(self._unfinished + text)
        if self._unit is Unit.WORD:
            words = text.split()
            self._unfinished = words.pop() if words and not text[-1].isspace() else ""
            return [f" {word}" for word in words]
        text = re.sub(r"\s+", " ", text if self._started else text.lstrip())
        self._started = self._started or bool(text)
        self._unfinished = " " if text.endswith(" ") else ""
        return re.findall(r" ?\S", text)

    def flush(self) -> list[str]:
        return self.feed(" ")


def split_units(text: str, unit: Unit) -> list[str]:
    return UnitSplitter(unit).feed(f"{text} ")
