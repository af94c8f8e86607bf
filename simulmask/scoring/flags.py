"""Signs that a sentence's translation has gone wrong. They need no reference."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise

import regex
from anyascii import anyascii

from simulmask.corpora.doubts import likeliest_language
from simulmask.scoring.instances import Instance
from simulmask.scoring.numbers import loses_number
from simulmask.text.languages import Language
from simulmask.text.loops import has_loop
from simulmask.text.units import UNSPACED, Unit

_WORD = regex.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+(?:[-'’./:@]+[^\W{UNSPACED}]+)*")
_LOOP_WINDOW = 600  # characters; the search is not linear
_SHORT_SHARE, _SHORT_SLACK = 0.6, 4  # of the source's letters, and letters
_COPIED_SHARE, _LEAST_COPIED = 0.5, {Unit.WORD: 3, Unit.CHARACTER: 6}


class Flag(StrEnum):
    LOOP = "loop"
    SHORT = "short"
    COPY = "copy"
    NUMBER = "number"

    @property
    def total(self) -> str:
        """The name of its count among the scores."""
        return f"flagged_{self}"


def flag_lines(
    lines: Sequence[Instance], source: Language | None, target: Language | None, *, is_speech: bool
) -> list[list[Flag]]:
    """For one sentence, or for the lines that one document was cut into."""
    flags = []
    for row, line in enumerate(lines):
        text = line.transcript if is_speech else line.source
        text, output = text if isinstance(text, str) else "", line.prediction
        said = text or next(iter(line.references), "")  # which stands in for an unknown source
        # A cut that is off by a word leaves a number in the next line.
        around = " | ".join(near.prediction for near in lines[max(row - 1, 0) : row + 2])
        found = {
            Flag.LOOP: _loops(said, output),
            Flag.SHORT: _is_short(said, output),
            Flag.COPY: _copies(text, output) and not _is_in(target, text, source),
            Flag.NUMBER: loses_number(said, around, target.base_code if target else None),
        }
        flags.append([flag for flag in Flag if found[flag]])
    return flags


def _is_in(target: Language | None, text: str, language: Language | None) -> bool:
    """Another system's log does not name its source's language."""
    if not target:
        return False
    return (language or likeliest_language([text])).base_code == target.base_code


def _unit(text: str) -> Unit:
    is_unspaced = 4 * len(regex.findall(f"[{UNSPACED}]", text)) > len(text)
    return Unit.CHARACTER if is_unspaced else Unit.WORD


def _loops(source: str, output: str) -> bool:
    """In overlapping parts of the output, each against the source around the same place."""
    for start in range(0, max(len(output) - _LOOP_WINDOW // 2, 1), _LOOP_WINDOW // 2):
        part = output[start : start + _LOOP_WINDOW]
        middle = len(source) * (start + len(part) // 2) // max(len(output), 1)
        if has_loop(source[max(middle - _LOOP_WINDOW, 0) : middle + _LOOP_WINDOW], part):
            return True
    return False


def _is_short(source: str, output: str) -> bool:
    said, written = _letters(source), _letters(output)
    return written + _SHORT_SLACK < _SHORT_SHARE * said or said > written == 0


def _letters(text: str) -> float:
    """As many as it has in Latin letters, which makes scripts comparable."""
    unwritten_vowels = len(regex.findall(r"[\p{Arabic}\p{Hebrew}]", text)) / 4
    return sum(map(str.isalnum, anyascii(text))) + unwritten_vowels


def _copies(source: str, output: str) -> bool:
    """True if most of the output, names and numbers aside, is phrases of the source."""
    phrases = set(pairwise(_WORD.findall(source.lower())))
    words = _WORD.findall(output.lower() if output.isupper() else output[:1].lower() + output[1:])
    shared = [False, *(pair in phrases for pair in pairwise(map(str.lower, words))), False]
    copied = [
        any(sides)
        for word, sides in zip(words, pairwise(shared), strict=False)
        if word == word.lower() and not regex.search(r"[\d./:@]", word)
    ]
    return sum(copied) >= max(_LEAST_COPIED[_unit(output)], _COPIED_SHARE * len(copied))
