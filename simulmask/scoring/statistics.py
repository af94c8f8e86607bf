"""A corpus's score as a function of how often each sentence counts, so that it can be resampled."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
SEED = 12345  # sacrebleu's, so that the resamples are its own
_DRAWN_AT_ONCE = 1 << 16
Array = NDArray[np.float64]


class Statistic(ABC):
    """A metric's result on a corpus. NaN stands for no value."""

    value: float
    resampled: Array  # any two statistics over as many sentences draw the same ones
    per_sentence: Sequence[float]

    @staticmethod
    def mean_of(values: Sequence[float | None]) -> "Sums":
        """Sentences without a value are left out."""
        return Statistic.ratio_of([(value or 0, value is not None) for value in values])

    @staticmethod
    def ratio_of(pairs: Sequence[tuple[float, float]]) -> "Sums":
        """The sum of the sentences' numerators over that of their denominators."""
        return Sums(np.array(pairs, dtype=np.float64), _ratio, _ratio)

    @abstractmethod
    def within(self, group: str, members: NDArray[np.bool_]) -> float:
        """Its value on some of the sentences."""

    @property
    def interval(self) -> tuple[float, float]:
        """95%, by the percentile bootstrap."""
        scores = np.sort(self.resampled[~np.isnan(self.resampled)])
        if not len(scores):
            return self.value, self.value
        return float(scores[len(scores) // 40]), float(scores[-1 - len(scores) // 40])

    def p_value(self, baseline: "Statistic") -> float:
        """Two-sided, by the paired bootstrap: how often chance alone gives such a difference."""
        count = min(len(self.resampled), len(baseline.resampled))
        differences = self.resampled[:count] - baseline.resampled[:count]
        differences = differences[~np.isnan(differences)]
        observed = abs(self.value - baseline.value)
        as_large = np.abs(differences - differences.mean()) >= observed
        return float((as_large.sum() + 1) / (len(differences) + 1))


class Sums(Statistic):
    """A function of the sums of per-sentence counts, as BLEU and any mean are."""

    def __init__(
        self, rows: Array, score: Callable[[Array], float], sentence_score: Callable[[Array], float]
    ) -> None:
        self._rows, self._score, self._sentence_score = rows, score, sentence_score
        self.value = score(rows.sum(0))

    @cached_property
    def resampled(self) -> Array:  # type: ignore[override]
        sums = (counts @ self._rows for counts in _counts(len(self._rows)))
        return np.array([self._score(row) for block in sums for row in block])

    @cached_property
    def per_sentence(self) -> list[float]:  # type: ignore[override]
        return list(map(self._sentence_score, self._rows))

    def within(self, group: str, members: NDArray[np.bool_]) -> float:
        return self._score(self._rows[members].sum(0))


@dataclass(eq=False)
class Recorded(Statistic):
    """One that has been worked out in full, and needs no more of the code that did so."""

    value: float
    resampled: Array
    per_sentence: Sequence[float]
    groups: Mapping[str, float] = field(default_factory=dict)

    def within(self, group: str, members: NDArray[np.bool_]) -> float:
        return self.groups.get(group, nan)

    def to_json(self) -> dict[str, Any]:
        def plain(values: Any) -> list[float | None]:
            return [None if np.isnan(value) else float(value) for value in values]

        return {
            "value": self.value,
            "resampled": plain(self.resampled),
            "per_sentence": plain(self.per_sentence),
            "groups": dict(zip(self.groups, plain(self.groups.values()), strict=True)),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Recorded":
        resampled, each = (
            np.array(stored[key], np.float64) for key in ("resampled", "per_sentence")
        )
        groups = {name: nan if value is None else value for name, value in stored["groups"].items()}
        return cls(float(stored["value"]), resampled, each.tolist(), groups)


def draws(size: int, count: int = RESAMPLES) -> Iterator[NDArray[np.int64]]:
    """The sentences of each resample."""
    return chain.from_iterable(_blocks(size, count))


def _blocks(size: int, count: int) -> Iterator[NDArray[np.int64]]:
    """[some resamples, size]"""
    random, step = np.random.default_rng(SEED), _DRAWN_AT_ONCE // max(size, 1) + 1
    for start in range(0, count, step):
        yield random.choice(size, (min(step, count - start), size))


def _counts(size: int) -> Iterator[Array]:
    """[some resamples, size]: how often each sentence was drawn"""
    for block in _blocks(size, RESAMPLES):
        cells = block + size * np.arange(len(block))[:, None]
        counts = np.bincount(cells.ravel(), minlength=block.size)
        yield counts.reshape(block.shape).astype(np.float64)


def _ratio(sums: Array) -> float:
    return float(sums[0] / sums[1]) if sums[1] else nan
