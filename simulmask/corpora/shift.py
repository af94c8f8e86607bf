"""Where the two sides of a corpus are out of step, by the lengths of their lines.

A translation is about as long as its source, up to a factor. So a stretch is shifted if the lengths
fit at an offset, far better than they do in place and than those of unrelated lines would.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
MOST_LINES = 16  # of an offset
_SPREAD = 0.15  # of the logarithm of a translation's length, around that of its source
_SLACK = 0.2  # of the mean length, added to each: short lines vary more
# Logarithms of the odds that are needed, beyond those that searching many places gives by chance.
_SURE, _LIKELY = 10.0, 2.0


class Shift(NamedTuple):
    start: int  # the index of its first source line
    lines: int
    offset: int  # from a source line to its translation


def find_shifts(sources: Sequence[str], targets: Sequence[str]) -> list[Shift]:
    """For each offset the clearest stretch, if there is one to be sure of. The earliest first."""
    source, target = _log_lengths(sources), _log_lengths(targets)
    in_place = _fit(target - source, _SPREAD)
    unrelated_spread = max(float(np.hypot(source.std(), target.std())), _SPREAD)
    chance = log(2 * MOST_LINES * max(len(source), 1))
    shifts = []
    for offset in range(-MOST_LINES, MOST_LINES + 1):
        first, after = max(-offset, 0), len(source) - max(offset, 0)
        if not offset or after <= first:
            continue
        gaps = target[first + offset : after + offset] - source[first:after]
        fit = _fit(gaps, _SPREAD)
        rivals = in_place[first:after], _fit(gaps, unrelated_spread)
        start, end = _best_stretch(fit - np.logaddexp(*rivals) + log(2))
        odds = [(fit - rival)[start:end].sum() - chance for rival in rivals]
        # That the lines are not in place must be sure. Why, less so, if it holds for most of them.
        if odds[0] > _SURE and odds[1] > (_LIKELY if 2 * (end - start) > len(source) else _SURE):
            shifts.append(Shift(first + start, end - start, offset))
    return sorted(shifts)


def _log_lengths(lines: Sequence[str]) -> Array:
    """In units of their mean, so that any two languages compare."""
    lengths = np.fromiter(map(len, lines), np.float64)
    return np.log(lengths / max(lengths.mean(), 1) + _SLACK)


def _fit(gaps: Array, spread: float) -> Array:
    """The log-density, up to a constant, of Student's t with four degrees of freedom."""
    return -log(spread) - 2.5 * np.log1p((gaps / spread) ** 2 / 4)


def _best_stretch(gains: Array) -> tuple[int, int]:
    sums = np.concatenate([[0], gains.cumsum()])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return int(sums[: end + 1].argmin()), end
