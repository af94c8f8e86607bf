"""A corpus's scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from simulmask.errors import require_number
from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import LATENCY_METRICS, Trace
from simulmask.scoring.quality import QUALITY_METRICS, quality_metrics, quality_statistic
from simulmask.scoring.statistics import RESAMPLES, SEED, Statistic
from simulmask.scoring.timing import TIMED_METRICS, timed_traces, word_times
from simulmask.text.languages import Language
from simulmask.text.units import Unit

_LATENCY_VERSION = 1  # of the formulas in docs/evaluation.md


@dataclass
class Scores:
    latency_unit: str
    metrics: dict[str, float | None] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # sentences, per latency metric
    null_reasons: dict[str, str] = field(default_factory=dict)
    totals: dict[str, float | None] = field(default_factory=dict)
    statistics: dict[str, Statistic] = field(default_factory=dict, compare=False)

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return {name: statistic.interval for name, statistic in self.statistics.items()}

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.metrics,
            **self.totals,
            "latency_unit": self.latency_unit,
            "intervals": self.intervals,
            "signatures": self.signatures,
            "left_out": self.left_out,
            "null_reasons": self.null_reasons,
        }

    def add(self, name: str, statistic: Statistic) -> None:
        self.statistics[name] = statistic
        self.metrics[name] = statistic.value

    def omit(self, name: str, reason: str) -> None:
        self.metrics[name] = None
        self.null_reasons[name] = reason
        self.statistics.pop(name, None)

    def per_sentence(self) -> dict[str, list[float]]:
        """NaN where a sentence is left out."""
        return {
            name: list(map(statistic.sentence_score, statistic.rows))
            for name, statistic in self.statistics.items()
        }


def check_source_rate(source_rate: float | None) -> None:
    if source_rate is not None:
        require_number("source_rate", source_rate, above=0)


def score(
    instances: Sequence[Instance], target: Language | None, source_rate: float | None = None
) -> Scores:
    """`source_rate`, in words per minute, stands in for the instances' own arrival times."""
    unit = target.unit if target else Unit.WORD
    scores = Scores(str(unit), totals=_totals(instances))
    has_references = any(instance.reference for instance in instances)
    if has_references:
        for name, metric in quality_metrics(target).items():
            scores.add(name, quality_statistic(metric, instances))
            scores.signatures[name] = str(metric.get_signature())
    else:
        for name in QUALITY_METRICS:
            scores.omit(name, "no references")
    _add_latency(scores, [instance.trace(unit) for instance in instances], list(LATENCY_METRICS))
    scores.signatures["latency"] = (
        f"unit:{unit}|length:{'reference' if has_references else 'output'}|mean:sentences"
        f"|empty:left-out|version:{_LATENCY_VERSION}"
    )
    if source_rate or any(instance.source_ms for instance in instances):
        _add_timed_latency(scores, instances, unit, source_rate)
    scores.signatures["intervals"] = f"bootstrap:{RESAMPLES}|level:95|seed:{SEED}"
    return scores


def _add_latency(
    scores: Scores, traces: Sequence[Trace | None], names: Sequence[str], suffix: str = ""
) -> None:
    for name in names:
        values = [LATENCY_METRICS[name](trace) if trace else None for trace in traces]
        scores.left_out[name + suffix] = values.count(None)
        if values.count(None) < len(values):
            scores.add(name + suffix, Statistic.mean_of(values))
        elif any(traces):
            scores.omit(name + suffix, "nothing was written before the source ended")
        else:
            scores.omit(name + suffix, "every output is empty")


def _add_timed_latency(
    scores: Scores, instances: Sequence[Instance], unit: Unit, source_rate: float | None
) -> None:
    ideal, aware = zip(*(timed_traces(one, unit, source_rate) for one in instances), strict=True)
    _add_latency(scores, ideal, TIMED_METRICS, "_ms")
    signature = f"source:{source_rate:g}-per-minute" if source_rate else "source:timestamps"
    if any(aware):
        _add_latency(scores, aware, TIMED_METRICS, "_CA_ms")
        signature += f"|backlog:yes|CA-valid-only-at-streams:{scores.totals['streams']}"
    scores.signatures["timing"] = signature


def _totals(instances: Sequence[Instance]) -> dict[str, float | None]:
    def known(name: str) -> list[float]:
        return [value for one in instances if (value := getattr(one, name)) is not None]

    totals: dict[str, float | None] = {
        "sentences": len(instances),
        "empty_outputs": sum(not instance.prediction.strip() for instance in instances),
        "capped_outputs": sum(instance.capped for instance in instances),
        "failed_outputs": len(known("error")),
        "unwritable_tokens": sum(known("unwritable_tokens")),
    }
    for kind in ("computed", "reencoded", "backtracked"):
        counts = known(f"{kind}_tokens")
        totals[f"{kind}_tokens_per_sentence"] = fmean(counts) if counts else None
    words, seconds = sum(len(instance.delays) for instance in instances), sum(known("seconds"))
    totals["words_per_second"] = words / seconds if seconds else None
    times = word_times(instances)
    for percent in (50, 95):
        totals[f"ms_per_word_p{percent}"] = float(np.percentile(times, percent)) if times else None
    totals["streams"] = max(known("streams"), default=None)
    return totals
