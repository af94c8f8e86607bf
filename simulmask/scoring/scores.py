"""A corpus's scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from math import isnan
from typing import Any

import numpy as np

from simulmask.errors import require_number
from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import DOCUMENT_METRICS, LATENCY_METRICS, Trace
from simulmask.scoring.quality import QUALITY_METRICS, quality_statistics
from simulmask.scoring.resegmentation import Document, cut_documents
from simulmask.scoring.statistics import RESAMPLES, SEED, Statistic
from simulmask.scoring.timing import TIMED_METRICS, arrival_times, timed_traces, word_times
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
    lines: list[Instance] = field(default_factory=list, compare=False)  # a row of statistics each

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
        } | ({"by_language": by_language} if (by_language := self.by_language()) else {})

    def by_language(self) -> dict[str, dict[str, float | None]]:
        """The metrics of each language pair, if the rows name theirs."""
        pairs = np.array([f"{one.source_lang} to {one.target_lang}" for one in self.lines])
        named = {
            pair for pair, one in zip(pairs.tolist(), self.lines, strict=True) if one.target_lang
        }
        return {
            pair: {
                name: None if isnan(value := one.score(one.rows[pairs == pair].sum(0))) else value
                for name, one in self.statistics.items()
            }
            for pair in sorted(named)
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
    instances: Sequence[Instance],
    target: Language | None,
    source_rate: float | None = None,
    *,
    is_speech: bool = False,
    unit: Unit | None = None,
) -> Scores:
    """`source_rate`, in words per minute, stands in for the instances' own arrival times.

    `unit` is what there is one delay for, by default that of the target language.
    """
    targets = [
        Language.from_code(one.target_lang) if one.target_lang else target for one in instances
    ]
    units = [unit or (one.unit if one else Unit.WORD) for one in targets]
    documents = cut_documents(instances, units)
    unit_names = "+".join(sorted(set(units), reverse=True))
    scores = Scores("millisecond" if is_speech else unit_names, lines=list(instances))
    if any(instance.segments for instance in instances):
        lines = (line for document in documents for line in document.lines)
        scores.lines = [replace(line, index=index) for index, line in enumerate(lines)]
        scores.signatures["segments"] = (
            f"mweralign:{version('mweralign')}|unit:{unit_names}|case:lc"
        )
    scores.totals = _totals(instances, scores.lines)
    has_references = any(instance.references for instance in instances)
    if has_references:
        per_line = [own for own, one in zip(targets, documents, strict=True) for _ in one.lines]
        for name, statistic, signature in quality_statistics(scores.lines, per_line):
            scores.add(name, statistic)
            scores.signatures[name] = signature
    else:
        for name in QUALITY_METRICS:
            scores.omit(name, "no references")

    lag = _Lag(scores, documents)
    traces = [one.whole.trace(one.unit) for one in documents]
    lag.add(traces, list(LATENCY_METRICS))
    if is_speech or lag.has_spans:
        scores.omit("ATD", "defined here for single sentences of text only")
    scores.signatures["latency"] = (
        f"unit:{scores.latency_unit}|length:{'reference' if has_references else 'output'}"
        f"|mean:{lag.averaged}|empty:left-out|version:{_LATENCY_VERSION}"
    )
    if is_speech and any(any(instance.elapsed or ()) for instance in instances):
        aware = [
            replace(one.whole, delays=one.whole.elapsed or []).trace(one.unit) for one in documents
        ]
        lag.add(aware, TIMED_METRICS, "_CA")
    elif not is_speech and (source_rate or any(instance.source_ms for instance in instances)):
        _add_timed_latency(lag, source_rate)
    scores.signatures["intervals"] = f"bootstrap:{RESAMPLES}|level:95|seed:{SEED}"
    return scores


@dataclass
class _Lag:
    """Turns a trace per logged instance into scores over the lines."""

    scores: Scores
    documents: list[Document]

    @property
    def has_spans(self) -> bool:
        return any(document.has_spans for document in self.documents)

    @property
    def averaged(self) -> str:
        is_split = any(len(document.lines) > 1 for document in self.documents)
        return "documents" if is_split and not self.has_spans else "sentences"

    def add(
        self,
        wholes: Sequence[Trace | None],
        names: Sequence[str],
        suffix: str = "",
        arrivals: Sequence[Sequence[float]] | None = None,
    ) -> None:
        traces: list[Trace | None] = []
        for index, (document, whole) in enumerate(zip(self.documents, wholes, strict=True)):
            traces += document.traces(whole, arrivals[index] if arrivals else None)
        metrics = {name: LATENCY_METRICS[name] for name in names}
        for name, metric in (metrics | DOCUMENT_METRICS if self.has_spans else metrics).items():
            self._add(name + suffix, [metric(trace) if trace else None for trace in traces], traces)
        if self.averaged == "documents" and not suffix:
            for name in DOCUMENT_METRICS:
                self.scores.omit(name, "the source of each reference line is not known")

    def _add(self, name: str, values: list[float | None], traces: list[Trace | None]) -> None:
        scores, known = self.scores, len(values) - values.count(None)
        wanted = self.documents if self.averaged == "documents" else values
        scores.left_out[name] = len(wanted) - known
        if known:
            scores.add(name, Statistic.mean_of(values))
        elif any(traces):
            scores.omit(name, "nothing was written before the source ended")
        else:
            scores.omit(name, "every output is empty")


def _add_timed_latency(lag: _Lag, source_rate: float | None) -> None:
    traces = (timed_traces(one.whole, one.unit, source_rate) for one in lag.documents)
    ideal, aware = zip(*traces, strict=True)
    arrivals = (
        [arrival_times(one.whole, source_rate) for one in lag.documents] if lag.has_spans else None
    )
    lag.add(ideal, TIMED_METRICS, "_ms", arrivals)
    signature = f"source:{source_rate:g}-per-minute" if source_rate else "source:timestamps"
    if any(aware):
        lag.add(aware, TIMED_METRICS, "_CA_ms", arrivals)
        signature += f"|backlog:yes|CA-valid-only-at-streams:{lag.scores.totals['streams']}"
    lag.scores.signatures["timing"] = signature


def _totals(instances: Sequence[Instance], lines: Sequence[Instance]) -> dict[str, float | None]:
    def known(name: str) -> list[float]:
        return [value for one in instances if (value := getattr(one, name)) is not None]

    totals: dict[str, float | None] = {
        "sentences": len(lines),
        "documents": sum(bool(instance.segments) for instance in instances),
        "empty_outputs": sum(not line.prediction.strip() for line in lines),
        "capped_outputs": sum(instance.capped for instance in instances),
        "failed_outputs": len(known("error")),
        "unwritable_tokens": sum(known("unwritable_tokens")),
    }
    for kind in ("computed", "reencoded", "backtracked"):
        counts = known(f"{kind}_tokens")
        totals[f"{kind}_tokens_per_sentence"] = sum(counts) / len(lines) if counts else None
    words, seconds = sum(len(instance.delays) for instance in instances), sum(known("seconds"))
    totals["words_per_second"] = words / seconds if seconds else None
    times = np.fromiter(word_times(instances), np.float64)
    for percent in (50, 95):
        value = float(np.percentile(times, percent)) if times.size else None
        totals[f"ms_per_word_p{percent}"] = value
    totals["streams"] = max(known("streams"), default=None)
    return totals
