"""Where two long texts surely meet, so that they can be aligned piece by piece."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

Place = tuple[int, int]  # an index into each text
_PHRASE_LENGTHS = 4, 2  # the longer is the surer, and the shorter is found in a poorer output


def pieces(text: Sequence[str], other: Sequence[str], size: int) -> Iterator[tuple[slice, slice]]:
    """Both texts in order, in pairs of pieces that cost no more to align than `size` by `size`."""
    todo = [((0, 0), (len(text), len(other)))]
    while todo:
        start, end = todo.pop()
        first, second = map(slice, start, end)
        if (end[0] - start[0]) * (end[1] - start[1]) <= size**2:
            yield first, second
        else:
            place = _meeting_place(text[first], other[second])
            middle = start[0] + place[0], start[1] + place[1]
            todo += [(middle, end), (start, middle)]


def _meeting_place(text: Sequence[str], other: Sequence[str]) -> Place:
    """Inside a phrase that each has just once, near the middle. Without text, the two middles."""
    middle = len(text) // 2, len(other) // 2
    for length in _PHRASE_LENGTHS:
        ours, theirs = _unique(text, length), _unique(other, length)
        shared = [(place, theirs[phrase]) for phrase, place in ours.items() if phrase in theirs]
        if chain := _longest_rising(shared):
            first, second = min(chain, key=lambda place: abs(sum(place) - sum(middle)))
            return first + length // 2, second + length // 2
    return middle


def _unique(words: Sequence[str], length: int) -> dict[tuple[str, ...], int]:
    phrases = list(zip(*(words[shift:] for shift in range(length)), strict=False))
    counts = Counter(phrases)
    return {phrase: place for place, phrase in enumerate(phrases) if counts[phrase] == 1}


def _longest_rising(places: list[Place]) -> list[Place]:
    """The most that come in the same order in both texts, which leaves out chance matches."""
    ends: list[Place] = []  # per length of a chain, its lowest end
    before: dict[Place, Place | None] = {}
    for place in places:
        length = bisect_left(ends, place[1], key=lambda end: end[1])
        before[place] = ends[length - 1] if length else None
        ends[length : length + 1] = [place]
    chain = ends[-1:]
    while chain and (earlier := before[chain[-1]]):
        chain.append(earlier)
    return chain
