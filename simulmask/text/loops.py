"""Whether a translation repeats itself more than its source does."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from simulmask.text.units import Unit

_WORDS = {
    Unit.WORD: regex.compile(r"\w+(?:['’.,]\w+)*|(?<!\S)[^\w\s]+(?!\S)"),
    Unit.CHARACTER: regex.compile(r"[\d\p{Latin}]+|\w"),
}
_PER_WORD = {Unit.WORD: 1, Unit.CHARACTER: 2}
_PHRASE = 3  # words. Anything shorter may stand twice in a row, as `nous nous` does.
_LONG_PHRASE = 8  # words. So many are not said twice by chance.


class _Repeats(NamedTuple):
    """How far a text repeats itself."""

    copies: int = 1  # of any word or phrase, back to back
    length: int = 0  # of the longest phrase that stands twice
    count: int = 1  # of the commonest word


def ends_in_loop(source: str, target: str, source_unit: Unit, target_unit: Unit) -> bool:
    """True if the last word of `target` makes a loop."""
    words = _words(target, target_unit)
    return _is_looping(words, _PER_WORD[target_unit], source, source_unit)


def has_loop(source: str, target: str, source_unit: Unit, target_unit: Unit) -> bool:
    """True if any word of `target` does."""
    words, scale = _words(target, target_unit), _PER_WORD[target_unit]
    return any(
        _is_looping(words[: end + 1], scale, source, source_unit) for end in range(len(words))
    )


def _words(text: str, unit: Unit) -> list[str]:
    return _WORDS[unit].findall(text.casefold())


def _is_looping(words: Sequence[str], scale: int, source: str, source_unit: Unit) -> bool:
    phrase = _PHRASE * scale
    if not (echoes := [echo for echo in _echoes(words) if echo[1] > 1]):
        return False
    allowed = _repeats(source, source_unit)
    for distance, length in echoes:
        copies = allowed.copies if distance >= phrase else max(allowed.copies, 2)
        is_quoted = phrase <= distance <= 3 * scale * allowed.length
        if length >= distance * (max(copies, 2) if is_quoted else copies):
            return True
        if length >= scale * (_LONG_PHRASE + 3 * allowed.length) and allowed.copies == 1:
            return True
    return sum(length >= phrase for _, length in echoes) >= max(allowed.count, 2)


def _echoes(words: Sequence[str]) -> list[tuple[int, int]]:
    """For each earlier place of the last word: its distance, and how many words agree up to it."""
    echoes, last = [], len(words) - 1
    for place in range(last):
        length = 0
        while length <= place and words[place - length] == words[last - length]:
            length += 1
        if length:
            echoes.append((last - place, length))
    return echoes


@lru_cache(256)
def _repeats(text: str, unit: Unit) -> _Repeats:
    words = _words(text, unit)
    echoes = [echo for end in range(len(words)) for echo in _echoes(words[: end + 1])]
    return _Repeats(
        1 + max((length // distance for distance, length in echoes), default=0),
        max((length for _, length in echoes), default=0),
        max(Counter(words).values(), default=1),
    )
