"""Whether a translation repeats itself more than its source does."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from simulmask.text.units import UNSPACED, units_per_word

_LETTERS = rf"[^\W{UNSPACED}]+"
_WORD = regex.compile(
    rf"[{UNSPACED}]|{_LETTERS}(?:['’]{_LETTERS}|[.,]\d+)*|(?<!\S)(?:[^\w\s]{{2,}}|[-*_=+/|#])(?!\S)"
)
# Within a word, as in `hahahahahaha` or `!!!!!!`. Only a number may be full of zeros.
_STUTTER = regex.compile(r"([^\s0]\S{0,9}?)\1{5,}|(0)0{19,}")
_LONGEST_STUTTER = 1000  # characters
_PHRASE_CHARACTERS, _LONGEST_REPEAT = 16, 160
_PHRASE = 3  # words. Anything shorter may stand twice in a row, as `nous nous` does.
_LONG_PHRASE = 8  # words. So many are not said twice by chance.
_GROWTH = 3  # a phrase may have so many times the words in translation

Echoes = dict[int, int]  # of a word: per distance to an equal one, how many words agree up to there


class _Repeats(NamedTuple):
    """How far a source repeats itself."""

    copies: int  # of any word or phrase, back to back
    length: int  # of the longest phrase that stands twice; 1 for such as `hand in hand`
    most: int  # the count of the commonest word


class Ending(NamedTuple):
    """How a target ends."""

    is_echo: bool = False  # with a word that it had before
    loop_start: int | None = None  # in a loop: the character from which it is too much


def ending(source: str, target: str) -> Ending:
    if (stutter := _STUTTER.match(target[:-_LONGEST_STUTTER:-1])) and _is_more(stutter, source):
        return Ending(True, len(target) - stutter.end())
    matches = list(_WORD.finditer(target))
    words = [match[0].casefold() for match in matches]
    if not words or words.count(words[-1]) == 1:
        return Ending()
    (echoes,) = deque(_echoes(words), maxlen=1)
    excess = _excess(words[-1], echoes, source)
    return Ending(True, matches[-excess].start() if excess else None)


def has_loop(source: str, target: str) -> bool:
    if any(_is_more(stutter, source) for stutter in _STUTTER.finditer(target)):
        return True
    words = _WORD.findall(target.casefold())
    return any(_excess(*last, source) for last in zip(words, _echoes(words), strict=True))


def runaway_start(text: str) -> int | None:
    """Without a source text to go by: where the copies begin, if it ends by saying one thing often.

    That is six times over, or four times for a phrase.
    """
    for length in range(2, _LONGEST_REPEAT):
        unit, copies = text[-length:], 4 if length >= _PHRASE_CHARACTERS else 6
        if text.endswith(unit * copies) and any(map(str.isalpha, unit)):
            while text.endswith(unit * (copies + 1)):
                copies += 1
            return len(text) - length * (copies - 1)
    return None


def _is_more(stutter: regex.Match, source: str) -> bool:
    own = regex.finditer(r"(\S{1,10}?)\1{3,}", source)
    return len(stutter[0]) > 2 * max((len(match[0]) for match in own), default=0)


def _excess(word: str, echoes: Echoes, source: str) -> int:
    """How many of the last words make a loop."""
    if max(echoes.values(), default=0) < 2:
        return 0
    allowed, scale = _repeats(source), units_per_word(word)
    phrase, quoted = _PHRASE * scale, _GROWTH * scale * allowed.length
    for distance, length in sorted(echoes.items()):
        copies = max(allowed.copies, 2 if distance < phrase or distance <= quoted else 1)
        if length >= max(distance * copies, scale):
            return length - distance * (copies - 1)
        if length >= _LONG_PHRASE * scale + quoted and allowed.copies == 1:
            return length
    phrases = [length for length in echoes.values() if length >= phrase]
    return min(phrases) if len(phrases) > max(allowed.most, 1) else 0


def _echoes(words: Sequence[str]) -> Iterator[Echoes]:
    places: dict[str, list[int]] = defaultdict(list)
    echoes: Echoes = {}
    for place, word in enumerate(words):
        echoes = {place - at: echoes.get(place - at, 0) + 1 for at in places[word]}
        places[word].append(place)
        yield echoes


@lru_cache(256)
def _repeats(text: str) -> _Repeats:
    words = _WORD.findall(text.casefold())
    echoes = [echo for of_word in _echoes(words) for echo in of_word.items()]
    return _Repeats(
        1 + max((length // distance for distance, length in echoes), default=0),
        max((length for distance, length in echoes if length > 1 or distance <= 2), default=0),
        max(Counter(words).values(), default=1),
    )
