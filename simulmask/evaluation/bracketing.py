"""Which of a row of candidates to try next, to find the best within a budget in few trials.

The candidates are numbered from least to most lag. Neither lag nor quality need be monotonic.
"""

from collections.abc import Mapping
from itertools import groupby, pairwise
from math import isinf
from typing import NamedTuple

_NEAR = 0.02  # a budget of which no more is left has been reached
_FINEST = 1 / 16  # of the row: closer neighbours differ in quality by little but chance


class Outcome(NamedTuple):
    load: float  # its lag, as a share of the budget
    quality: float  # higher is better

    @property
    def fits(self) -> bool:
        return self.load <= 1


Tried = Mapping[int, Outcome]  # in the order of the trials


def best(tried: Tried) -> int:
    """The best that fits, with less lag breaking a tie. If none fits, the nearest."""
    if fitting := [place for place in tried if tried[place].fits]:
        return max(fitting, key=lambda place: (tried[place].quality, -tried[place].load))
    return min(sorted(tried), key=lambda place: tried[place].load)


def next_place(tried: Tried, count: int) -> int | None:
    """After one trial or more. None if no other is worth its time."""
    steps = _bracketing, _narrowing, _beside_the_best
    return next((place for step in steps if (place := step(tried, count)) is not None), None)


def _bracketing(tried: Tried, count: int) -> int | None:
    """An end of the row, while all trials are on one side of the budget."""
    if len(sides := {outcome.fits for outcome in tried.values()}) > 1:
        return None
    ends = [count - 1, 0] if True in sides else [0, count - 1]
    lag_rises = tried[min(tried)].load < tried[max(tried)].load
    return next((end for end in (ends[:1] if lag_rises else ends) if end not in tried), None)


def _narrowing(tried: Tried, _: int) -> int | None:
    """Where the lag should meet the budget, between two trials on either side of it."""
    # On a bent curve, interpolation creeps up from one side. So each further trial on that side
    # doubles its weight, as in the Illinois method.
    fitted, streak = next(groupby(outcome.fits for outcome in reversed([*tried.values()])))
    weight = 2.0 ** ((len([*streak]) - 1) * (1 if fitted else -1))
    for left, right in reversed([*pairwise(sorted(tried))]):
        inner, outer = (left, right) if tried[left].fits else (right, left)
        slack, excess = 1 - tried[inner].load, tried[outer].load - 1
        if right - left > 1 and slack > _NEAR and excess > 0:
            share = 0.5 if isinf(excess) else weight * slack / (weight * slack + excess)
            return min(max(round(inner + share * (outer - inner)), left + 1), right - 1)
    return None


def _beside_the_best(tried: Tried, count: int) -> int | None:
    """The middle of the wider gap beside it, since more lag is not always better."""
    top = best(tried)
    if not tried[top].fits and top in (0, count - 1):
        return None
    places = [-1, *sorted(tried), count]
    beside = (places[places.index(top) + side] for side in (-1, 1))
    open_to = [
        place for place in beside if place not in tried or tried[place].fits == tried[top].fits
    ]
    far = max(open_to, key=lambda place: abs(place - top), default=top)
    return (top + far) // 2 if abs(far - top) > max(1, count * _FINEST) else None
