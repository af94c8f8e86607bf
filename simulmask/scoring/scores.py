"""A corpus's scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import LATENCY_METRICS
from simulmask.scoring.quality import QUALITY_METRICS, quality_metrics
from simulmask.text.languages import Language
from simulmask.text.units import Unit


@dataclass
class Scores:
    latency_unit: Unit
    metrics: dict[str, float | None] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # sentences, per latency metric
    null_reasons: dict[str, str] = field(default_factory=dict)
    totals: dict[str, float | None] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.metrics,
            **self.totals,
            "latency_unit": str(self.latency_unit),
            "signatures": self.signatures,
            "left_out": self.left_out,
            "null_reasons": self.null_reasons,
        }

    def omit(self, name: str, reason: str) -> None:
        self.metrics[name] = None
        self.null_reasons[name] = reason


def score(
    instances: Sequence[Instance], target: Language | None, decoding_seconds: float | None = None
) -> Scores:
    scores = Scores(target.unit if target else Unit.WORD)
    _add_quality(scores, instances, target)
    _add_latency(scores, instances)
    words = sum(len(instance.delays) for instance in instances)
    computed = [one.computed_tokens for one in instances if one.computed_tokens is not None]
    scores.totals = {
        "sentences": len(instances),
        "empty_outputs": sum(not instance.prediction.strip() for instance in instances),
        "capped_outputs": sum(instance.capped for instance in instances),
        "unwritable_tokens": sum(instance.unwritable_tokens for instance in instances),
        "computed_tokens_per_sentence": fmean(computed) if computed else None,
        "words_per_second": words / decoding_seconds if decoding_seconds else None,
    }
    return scores


def _add_quality(scores: Scores, instances: Sequence[Instance], target: Language | None) -> None:
    references = [instance.reference or "" for instance in instances]
    if not any(references):
        for name in QUALITY_METRICS:
            scores.omit(name, "no references")
        return
    predictions = [instance.prediction for instance in instances]
    for name, metric in quality_metrics(target).items():
        scores.metrics[name] = metric.corpus_score(predictions, [references]).score
        scores.signatures[name] = str(metric.get_signature())


def _add_latency(scores: Scores, instances: Sequence[Instance]) -> None:
    traces = [trace for instance in instances if (trace := instance.trace(scores.latency_unit))]
    for name, metric in LATENCY_METRICS.items():
        values = [value for trace in traces if (value := metric(trace)) is not None]
        scores.left_out[name] = len(instances) - len(values)
        if values:
            scores.metrics[name] = fmean(values)
        elif traces:
            scores.omit(name, "nothing was written before the source ended")
        else:
            scores.omit(name, "every output is empty")
