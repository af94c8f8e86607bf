"""A corpus's scores."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulmask.scoring.cutters import cutter
from simulmask.scoring.flags import Flag, flag_lines
from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import DOCUMENT_METRICS, LATENCY_METRICS, Timeline
from simulmask.scoring.metrics import Metric, Output, name_of
from simulmask.scoring.quality import QUALITY_METRICS, Quality
from simulmask.scoring.recognition import recogniser_totals
from simulmask.scoring.resegmentation import Document, cut_documents
from simulmask.scoring.statistics import RESAMPLES, SEED, Statistic
from simulmask.scoring.timing import TIMED_METRICS, arrival_times, timed_traces, word_times
from simulmask.text.languages import Language
from simulmask.text.protections import Protection
from simulmask.text.units import Unit
from simulmask.warning import Doubt, warn

ERASURE = "erasure"
_OVER_WHOLE_TALKS = (
    "lag over a whole talk misleads: give references that are aligned with the source, or add "
    f"data.accept=[{Doubt.WHOLE_TALKS}]"
)
_LATENCY_VERSION = 1  # of the formulas in docs/evaluation.md


@dataclass(repr=False)
class Scores(Mapping[str, Any]):
    """A run's metrics and counts by name, as in `scores["BLEU"]`. One without a value is None.

    Attributes:
        intervals: per metric, the bounds of its 95% interval.
        signatures: the settings that a figure depends on.
        protections: how often each acted. It is empty unless they were on.
        warnings: all that were given about the run, with each doubt that its user accepted.
    """

    latency_unit: str
    metrics: dict[str, float | None] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # sentences, per latency metric
    null_reasons: dict[str, str] = field(default_factory=dict)
    totals: dict[str, float | None] = field(default_factory=dict)
    protections: dict[str, int] = field(default_factory=dict)
    higher_is_better: dict[str, bool] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list, compare=False)
    statistics: dict[str, Statistic] = field(default_factory=dict, compare=False)
    lines: list[Instance] = field(default_factory=list, compare=False)  # a row of statistics each
    outputs: list[Output] = field(default_factory=list, compare=False)  # the same, for metrics
    flags: list[list[Flag]] = field(default_factory=list, compare=False)  # of each line

    def __getitem__(self, name: str) -> Any:
        return (self.metrics | self.totals)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics | self.totals)

    def __len__(self) -> int:
        return len(self.metrics | self.totals)

    def __repr__(self) -> str:
        shown = (f"{name}={statistic.value:.2f}" for name, statistic in self.statistics.items())
        return f"Scores({', '.join(shown)})"

    def _repr_html_(self) -> str:
        rows = (
            "<tr><th>{}</th><td>{:.2f}</td><td>{:.2f} to {:.2f}</td></tr>".format(
                escape(name), statistic.value, *statistic.interval
            )
            for name, statistic in self.statistics.items()
        )
        head = "<tr><th></th><th>score</th><th>95% interval</th></tr>"
        warnings = "".join(f"<p>Warning: {escape(text)}</p>" for text in self.warnings)
        return f"<table>{head}{''.join(rows)}</table>{warnings}"

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return {name: statistic.interval for name, statistic in self.statistics.items()}

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.metrics,
            **self.totals,
            "protections": self.protections,
            "latency_unit": self.latency_unit,
            "intervals": self.intervals,
            "higher_is_better": self.higher_is_better,
            "signatures": self.signatures,
            "left_out": self.left_out,
            "null_reasons": self.null_reasons,
            "warnings": self.warnings,
        } | ({"by_language": by_language} if (by_language := self.by_language()) else {})

    def by_language(self) -> dict[str, dict[str, float | None]]:
        """The metrics of each language pair, if the rows name theirs."""
        return {
            pair: {
                name: None if isnan(value := statistic.within(pair, members)) else value
                for name, statistic in self.statistics.items()
            }
            for pair, members in self.language_pairs().items()
        }

    def language_pairs(self) -> dict[str, NDArray[np.bool_]]:
        """The lines of each."""
        pairs = [
            f"{line.source_lang} to {line.target_lang}" * bool(line.target_lang)
            for line in self.lines
        ]
        return {pair: np.array(pairs) == pair for pair in sorted({*pairs} - {""})}

    def measure(self, metric: Metric, outputs: Sequence[Output] | None = None) -> None:
        statistic = metric.statistic(self.outputs if outputs is None else outputs)
        self.add(name_of(metric), statistic, bool(metric.higher_is_better), metric.signature)

    def add(
        self, name: str, statistic: Statistic, higher_is_better: bool, signature: str | None
    ) -> None:
        if isnan(statistic.value):
            self.omit(name, "no sentence has a value")
            return
        self.statistics[name], self.metrics[name] = statistic, statistic.value
        self.higher_is_better[name] = higher_is_better
        self.null_reasons.pop(name, None)
        if signature:
            self.signatures[name] = signature

    def omit(self, name: str, reason: str) -> None:
        self.metrics[name] = None
        self.null_reasons[name] = reason
        self.statistics.pop(name, None)
        self.higher_is_better.pop(name, None)

    def per_sentence(self) -> dict[str, list[float]]:
        """NaN where a sentence is left out."""
        return {name: list(statistic.per_sentence) for name, statistic in self.statistics.items()}


def score(
    instances: Sequence[Instance],
    target: Language | None,
    source_rate: float | None = None,
    *,
    source: Language | None = None,
    is_speech: bool = False,
    is_protected: bool = False,
    unit: Unit | None = None,
    resegment: str | None = None,
    accept: Collection[str] = (),
) -> Scores:
    """`source_rate`, in words per minute, stands in for the instances' own arrival times.

    `unit` is what there is one delay for, by default that of the target language.
    """
    targets = [
        Language.from_code(line.target_lang) if line.target_lang else target for line in instances
    ]
    units = [unit or (language.unit if language else Unit.WORD) for language in targets]
    documents, cut_by = cut_documents(instances, units, target, cutter(resegment))
    unit_names = "+".join(sorted(set(units), reverse=True))
    scores = Scores("millisecond" if is_speech else unit_names, lines=list(instances))
    if any(instance.segments for instance in instances):
        lines = (line for document in documents for line in document.lines)
        scores.lines = [replace(line, index=index) for index, line in enumerate(lines)]
        scores.signatures["segments"] = f"{cut_by}|unit:{unit_names}|case:lc"
    for document, own_target in zip(documents, targets, strict=True):
        code = document.whole.source_lang
        own_source = Language.from_code(code) if code else source
        scores.flags += flag_lines(document.lines, own_source, own_target, is_speech=is_speech)
    scores.totals = _totals(instances, scores.lines)
    scores.totals |= {flag.total: sum(flag in own for own in scores.flags) for flag in Flag}
    scores.totals |= recogniser_totals(instances, source, cutter(resegment))
    if is_protected:
        acts = sum((Counter(line.protections) for line in instances), Counter[str]())
        scores.protections = dict.fromkeys(map(str, Protection), 0) | acts
    has_references = any(instance.references for instance in instances)
    kinds = [(targets[n], units[n]) for n, document in enumerate(documents) for _ in document.lines]
    scores.outputs = [
        Output.of(line, *kind) for line, kind in zip(scores.lines, kinds, strict=True)
    ]
    for name in QUALITY_METRICS:
        if has_references:
            scores.measure(Quality(name))
        else:
            scores.omit(name, "no references")

    lag = _Lag(scores, documents)
    if not lag.has_spans and any(line.is_talk(is_speech=is_speech) for line in instances):
        lag.refusal = _OVER_WHOLE_TALKS if Doubt.WHOLE_TALKS not in accept else None
        if not lag.refusal:
            warn(f"lag is measured over whole talks (accepted as {Doubt.WHOLE_TALKS})")
    traces = [document.whole.trace(document.unit) for document in documents]
    lag.add(traces, list(LATENCY_METRICS))
    if is_speech or lag.has_spans:
        scores.omit("ATD", "defined here for single sentences of text only")
    scores.signatures["latency"] = (
        f"unit:{scores.latency_unit}|length:{'reference' if has_references else 'output'}"
        f"|mean:{lag.averaged}|empty:left-out|version:{_LATENCY_VERSION}"
    )
    if is_speech and any(any(instance.elapsed or ()) for instance in instances):
        aware = [
            replace(document.whole, delays=document.whole.elapsed or []).trace(document.unit)
            for document in documents
        ]
        lag.add(aware, TIMED_METRICS, "_CA")
    elif not is_speech and (source_rate or any(instance.source_ms for instance in instances)):
        _add_timed_latency(lag, source_rate)
    if any(line.revisions is not None for line in instances):
        scores.add(ERASURE, _erasure(scores.lines), False, None)
    scores.signatures["intervals"] = f"bootstrap:{RESAMPLES}|level:95|seed:{SEED}"
    return scores


class Latency(Metric):
    higher_is_better = False

    def __init__(self, name: str, formula: Callable[[Timeline], float | None]) -> None:
        self.name, self._formula = name, formula

    def sentence(self, output: Output) -> float | None:
        return self._formula(output.trace) if output.trace else None


@dataclass
class _Lag:
    """Turns a trace per logged instance into scores over the lines."""

    scores: Scores
    documents: list[Document]
    refusal: str | None = None  # why there is no lag to give

    @property
    def has_spans(self) -> bool:
        return any(document.has_spans for document in self.documents)

    @property
    def averaged(self) -> str:
        is_split = any(len(document.lines) > 1 for document in self.documents)
        return "documents" if is_split and not self.has_spans else "sentences"

    def add(
        self,
        wholes: Sequence[Timeline | None],
        names: Sequence[str],
        suffix: str = "",
        arrivals: Sequence[Sequence[float]] | None = None,
    ) -> None:
        traces: list[Timeline | None] = []
        for index, (document, whole) in enumerate(zip(self.documents, wholes, strict=True)):
            traces += document.traces(whole, arrivals[index] if arrivals else None)
        metrics = {name: LATENCY_METRICS[name] for name in names}
        outputs = [
            replace(output, trace=trace)
            for output, trace in zip(self.scores.outputs, traces, strict=True)
        ]
        for name, formula in (metrics | DOCUMENT_METRICS if self.has_spans else metrics).items():
            self._add(Latency(name + suffix, formula), outputs)
        if self.averaged == "documents" and not suffix:
            for name in DOCUMENT_METRICS:
                self.scores.omit(name, "the source of each reference line is not known")

    def _add(self, metric: Latency, outputs: list[Output]) -> None:
        scores, name = self.scores, metric.name
        if self.refusal:
            scores.omit(name, self.refusal)
            return
        scores.measure(metric, outputs)
        values = scores.statistics[name].per_sentence if name in scores.statistics else ()
        known = sum(not isnan(value) for value in values)
        scores.left_out[name] = (
            len(self.documents if self.averaged == "documents" else outputs) - known
        )
        if not known and any(output.trace for output in outputs):
            scores.omit(name, "nothing was written before the source ended")
        elif not known:
            scores.omit(name, "every output is empty")


def _add_timed_latency(lag: _Lag, source_rate: float | None) -> None:
    talks = lag.documents
    pairs = (timed_traces(talk.whole, talk.unit, source_rate) for talk in talks)
    ideal, aware = zip(*pairs, strict=True)
    arrivals = [arrival_times(talk.whole, source_rate) for talk in talks] if lag.has_spans else None
    lag.add(ideal, TIMED_METRICS, "_ms", arrivals)
    signature = f"source:{source_rate:g}-per-minute" if source_rate else "source:timestamps"
    if any(aware):
        lag.add(aware, TIMED_METRICS, "_CA_ms", arrivals)
        signature += f"|backlog:yes|CA-valid-only-at-streams:{lag.scores.totals['streams']}"
    lag.scores.signatures["timing"] = signature


def _erasure(lines: Sequence[Instance]) -> Statistic:
    """Normalised: the words that were taken back, over those of the final output."""
    erased = (sum(revision["erased"] for revision in line.revisions or ()) for line in lines)
    return Statistic.ratio_of(list(zip(erased, (len(line.delays) for line in lines), strict=True)))


def _totals(instances: Sequence[Instance], lines: Sequence[Instance]) -> dict[str, float | None]:
    def known(name: str) -> list[float]:
        return [value for line in instances if (value := getattr(line, name)) is not None]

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
