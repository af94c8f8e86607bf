"""Corpus scores as functions of per-sentence sums, which makes resampling generic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
SEED = 12345  # sacrebleu's, so that the resamples are its own
Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Statistic:
    rows: Array  # [sentences, counts]
    score: Callable[[Array], float]  # of a sum of rows
    sentence_score: Callable[[Array], float]

    @classmethod
    def mean_of(cls, values: Sequence[float | None]) -> "Statistic":
        """Sentences without a value are left out."""
        rows = np.array([(value or 0, value is not None) for value in values], dtype=np.float64)
        return cls(rows, _ratio, _ratio)

    @property
    def value(self) -> float:
        return self.score(self.rows.sum(0))

    @cached_property
    def resampled(self) -> Array:
        """Any two statistics over as many sentences draw the same ones."""
        random, size = np.random.default_rng(SEED), len(self.rows)
        draws = (np.bincount(random.choice(size, size), minlength=size) for _ in range(RESAMPLES))
        return np.array([self.score(counts.astype(np.float64) @ self.rows) for counts in draws])

    @property
    def interval(self) -> tuple[float, float]:
        """95%, by the percentile bootstrap."""
        scores = np.sort(self.resampled[~np.isnan(self.resampled)])
        return float(scores[len(scores) // 40]), float(scores[-1 - len(scores) // 40])

    def p_value(self, baseline: "Statistic") -> float:
        """Two-sided, by the paired bootstrap: how often chance alone gives such a difference."""
        differences = self.resampled - baseline.resampled
        differences = differences[~np.isnan(differences)]
        observed = abs(self.value - baseline.value)
        as_large = np.abs(differences - differences.mean()) >= observed
        return float((as_large.sum() + 1) / (len(differences) + 1))


def _ratio(sums: Array) -> float:
    return float(sums[0] / sums[1]) if sums[1] else float("nan")
