"""What a metric is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import isfinite, isnan, nan
from typing import Any

import numpy as np

from simulmask.declaring import check
from simulmask.errors import InputError
from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import Timeline
from simulmask.scoring.statistics import RESAMPLES, Recorded, Statistic, draws
from simulmask.text.languages import Language
from simulmask.text.units import Unit, split_units


@dataclass(frozen=True)
class Output:
    """One translated sentence, as a `Metric` sees it. A talk is first cut into its sentences.

    Attributes:
        index: its place in the corpus, from 0.
        source, prediction: texts. The source of a recording is empty.
        references: all that it has.
        delays: one per word of the prediction: the source words read by then, or milliseconds.
        source_length: in the same unit.
        fields: the other columns of its row.
    """

    index: int
    source: str
    prediction: str
    references: Sequence[str]
    delays: Sequence[float]
    source_length: float
    fields: Mapping[str, str] = field(default_factory=dict)
    target_lang: str | None = None
    unit: Unit = field(default=Unit.WORD, repr=False)  # what there is one delay for
    trace: Timeline | None = field(default=None, repr=False)  # what the formulas of lag take

    @classmethod
    def of(cls, line: Instance, target: Language | None, unit: Unit) -> "Output":
        source = line.source if isinstance(line.source, str) else ""
        return cls(
            *(line.index, source, line.prediction, line.references, line.delays),
            *(line.source_length, line.fields or {}, target.code if target else None, unit),
        )

    @property
    def reference(self) -> str:
        """The first one; empty if there is none."""
        return next(iter(self.references), "")

    @property
    def words(self) -> list[str]:
        """Those of the prediction, one per delay: characters in a script without spaces."""
        return [word.lstrip() for word in split_units(self.prediction, self.unit)]


class Metric:
    """The base of all metrics. A subclass defines `sentence` or `corpus`.

    Attributes:
        name: in every table; by default that of the class.
        higher_is_better: its direction.
        resamples: how often `corpus` is called again for an interval.

    Example:
        >>> class Brevity(Metric):
        ...     higher_is_better = False
        ...     def sentence(self, output):
        ...         return len(output.words)
        >>> Brevity().statistic([Output(0, "Thanks", "Vielen Dank", [], [1, 1], 1)]).value
        2.0
    """

    name = ""
    higher_is_better = True
    resamples = RESAMPLES
    signature: str | None = None  # the settings on which its figures depend

    def sentence(self, output: Output) -> float | None:
        """The corpus's score is the mean of these. None leaves the sentence out."""
        raise InputError(f"the metric {name_of(self)} must define sentence() or corpus()")

    def corpus(self, outputs: Sequence[Output]) -> float | None:
        """For a score that is no mean over sentences."""
        raise NotImplementedError

    def statistic(self, outputs: Sequence[Output]) -> Statistic:
        """The score, in a form that can be resampled."""
        if getattr(self.corpus, "__func__", None) is Metric.corpus:
            values = (self._checked(self.sentence(output)) for output in outputs)
            return Statistic.mean_of([None if isnan(value) else value for value in values])

        def score(some: Any) -> float:
            return self._checked(self.corpus([outputs[line] for line in some]))

        check(f"{name_of(self)}'s resamples", self.resamples, int, least=40)
        resampled = np.array(list(map(score, draws(len(outputs), self.resamples))))
        return _Whole(score(range(len(outputs))), resampled, [nan] * len(outputs), score=score)

    def _checked(self, value: Any) -> float:
        if value is None:
            return nan
        if hasattr(value, "__float__") and (isfinite(value) or isnan(value)):
            return float(value)
        raise InputError(
            f"the metric {name_of(self)} must give a number or None, not {value!r:.60}"
        )


@dataclass(eq=False)
class _Whole(Recorded):
    score: Callable[[Any], float] = field(kw_only=True)

    def within(self, group: str, members: Any) -> float:
        return self.score(np.flatnonzero(members))


def metric(
    function: Callable[[Any], float | None] | None = None,
    *,
    name: str | None = None,
    higher_is_better: bool = True,
    level: str = "sentence",
) -> Any:
    """Makes a `Metric` of a function. Call it, or use it as a decorator.

    Args:
        function: of an `Output`, or with `level="corpus"` of a list of them.
        name: by default the function's.

    Example:
        >>> @metric(higher_is_better=False)
        ... def first_delay(output):
        ...     return output.delays[0] if output.delays else None
        >>> first_delay.name
        'first_delay'
    """
    if level not in ("sentence", "corpus"):
        raise InputError(f"a metric's level is sentence or corpus, not {level!r}")
    if function is None:
        return partial(metric, name=name, higher_is_better=higher_is_better, level=level)
    made, named = Metric(), getattr(function, "func", function)  # which a partial has
    made.name = name or getattr(named, "__name__", type(named).__name__).strip("<>")
    made.higher_is_better = higher_is_better
    setattr(made, level, function)
    return made


def as_metrics(given: Any) -> list[Metric]:
    """Of metrics, their classes and plain functions."""
    metrics = []
    for candidate in given if isinstance(given, list | tuple) else [given]:
        candidate = candidate() if isinstance(candidate, type) else candidate
        if not (isinstance(candidate, Metric) or callable(candidate)):
            raise InputError(f"metrics takes a Metric or a function, not {candidate!r:.60}")
        metrics.append(candidate if isinstance(candidate, Metric) else metric(candidate))
    return metrics


def name_of(measure: Metric) -> str:
    return measure.name or type(measure).__name__
