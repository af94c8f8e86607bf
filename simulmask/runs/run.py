"""A finished run with its scores, in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from simulmask.errors import InputError
from simulmask.hashing import digest
from simulmask.runs import own_metrics
from simulmask.scoring.instances import Instance
from simulmask.scoring.metrics import Metric, Output, name_of
from simulmask.scoring.scores import Scores
from simulmask.text.units import clean


@dataclass(frozen=True, repr=False)
class Run:
    """A finished run, whoever wrote it, as `evaluate` and `load_run` give it.

    Attributes:
        path: its folder.
        scores: by name, as in `run.scores["BLEU"]`.
        record: the content of its run.yaml.
    """

    path: Path
    record: Mapping[str, Any]  # empty for another system's
    scores: Scores
    logged: Sequence[Instance]
    own_metrics: list[str] = field(default_factory=list)  # the names of those that a user brought
    took_references: bool = False  # those that were given, in place of its log's
    # If it is the mean of several runs: their folders, and each metric's standard deviation.
    repeats: Sequence[Path] = ()
    spread: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_ours(self) -> bool:
        return "settings" in self.record

    @property
    def instances(self) -> list[Instance]:
        """As scored: a document is cut into its sentences."""
        return self.scores.lines

    @property
    def sentences(self) -> list[Output]:
        """Each with its `source`, `prediction`, `references` and `delays`."""
        return self.scores.outputs

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row per sentence, with its texts, fields, scores and flags, for `pandas.DataFrame`."""
        scores = self.scores.per_sentence()
        own = "index", "source", "reference", "prediction", "delays", "error"
        return [
            (line.fields or {})
            | {name: getattr(line, name) for name in own}
            | {name: column[row] for name, column in scores.items()}
            | {"flags": ",".join(self.scores.flags[row])}
            for row, line in enumerate(self.instances)
        ]

    def p_values(self, baseline: "Run") -> dict[str, float]:
        """For each metric that both have, by the paired bootstrap."""
        if baseline.pairing != self.pairing:
            raise InputError(f"{baseline.path} has other sentences, so it cannot be paired")
        ours, theirs = self.scores.statistics, baseline.scores.statistics
        return {name: ours[name].p_value(theirs[name]) for name in ours if name in theirs}

    def measure(self, metrics: Sequence[Metric]) -> None:
        own_metrics.check_names(metrics)
        for metric in metrics:
            self.scores.measure(metric)
        self.own_metrics.extend(
            name for name in map(name_of, metrics) if name not in self.own_metrics
        )

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {len(self.instances)} sentences, {self.scores!r})"

    def _repr_html_(self) -> str:
        title = f"<p><b>{escape(str(self.path))}</b>, {len(self.instances):,} sentences</p>"
        return title + self.scores._repr_html_()

    @property
    def test_set(self) -> str:
        """The same for two runs on the same sources, with the same references."""
        texts = ("" if self.is_speech else str(line.source or "") for line in self.logged)
        more = (clean(text) for line in self.instances for text in line.references[1:])
        return digest([self.pairing, "".join(clean(" ".join(texts)).split()), *more])

    @property
    def is_speech(self) -> bool:
        return self.scores.latency_unit == "millisecond"

    @property
    def pairing(self) -> str:
        """The same for two runs that can be compared sentence by sentence."""
        return digest([self.scores.latency_unit, *self.test_lines])

    @property
    def test_lines(self) -> list[str]:
        return [
            f"{line.source_length:.0f} {clean(line.reference or str(line.source))}"
            for line in self.instances
        ]
