"""The report's tables, and their CSV, Markdown and LaTeX forms. Text stays text in each."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from math import inf

from simulmask.report.comparison import Comparison
from simulmask.report.systems import Point
from simulmask.runs.score_files import cell_text
from simulmask.scoring.latency import DOCUMENT_METRICS
from simulmask.scoring.scores import ERASURE

Cell = str | float | None
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Cell]]
    units: Mapping[str, str] = field(default_factory=dict)  # by column; all but the CSV show them
    best: Collection[tuple[int, int]] = ()  # the rows and columns that the page sets in bold

    @property
    def titles(self) -> list[str]:
        return [
            f"{name} ({unit})" if (unit := self.units.get(name)) else name for name in self.header
        ]

    @property
    def name_columns(self) -> int:
        """How many of the first columns say whose row it is."""
        return 2 if self.header[:2] == ["system", "setting"] else 1

    @property
    def is_numeric(self) -> list[bool]:
        return [
            not any(isinstance(cell, str) for cell in column)
            for column in zip(*self.rows, strict=True)
        ]

    @property
    def shown(self) -> list[list[str]]:
        digits = [3 if name == "p" else 2 for name in self.header]
        return [list(map(_shown, row, digits)) for row in self.rows]

    def csv(self) -> str:
        """Unrounded. A spreadsheet would run text that starts like a formula."""
        output = io.StringIO()
        rows: list[Sequence[Cell]] = [self.header, *self.rows]
        csv.writer(output).writerows(
            [
                f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell
                for cell in row
            ]
            for row in rows
        )
        return output.getvalue()

    def markdown(self) -> str:
        header, *rows = (
            [re.sub(r"[][\\`*_<>|&$~]", r"\\\g<0>", cell) for cell in row]
            for row in [self.titles, *self.shown]
        )
        rule = ["---:" if numeric else "---" for numeric in self.is_numeric]
        return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])

    def html(self) -> str:
        lines = [("th", self.titles), *(("td", row) for row in self.shown)]
        rows = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for tag, row in lines)
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"

    def latex(self) -> str:
        """For the booktabs package."""
        header, *rows = (
            " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
            for row in [self.titles, *self.shown]
        )
        columns = "".join("r" if numeric else "l" for numeric in self.is_numeric)
        start, end = rf"\begin{{tabular}}{{{columns}}}", r"\end{tabular}"
        return "\n".join([start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", end, ""])


def scores_table(comparison: Comparison, baseline: Point | None) -> Table:
    quality, latency = comparison.quality, comparison.latency
    common = ("BLEU", "chrF", "COMET", "AL", "LAAL", "YAAL", "DAL", "LAAL_CA_ms")
    of_talks = (name + kind for name in DOCUMENT_METRICS for kind in ("", "_CA", "_CA_ms"))
    has_flaws = any(point.flaw for point in comparison.points)
    own_metrics = [name for point in comparison.points for name in point.run.own_metrics]
    others = [
        name
        for name in dict.fromkeys([*common, *of_talks, ERASURE, *own_metrics])
        if name not in (quality, latency)
        and any(name in point.run.scores.statistics for point in comparison.points)
    ]
    other = baseline.run.scores.statistics[quality] if baseline else None
    rows: list[list[Cell]] = []
    for point in comparison.ordered:
        scores = point.run.scores
        own = scores.statistics.get(quality)
        is_tested = point is not baseline and not (point.flaw and point.flaw.is_grave)
        repeats = len(point.run.repeats) or 1, *map(point.run.spread.get, (quality, latency))
        rows.append(
            [
                point.system,
                point.setting,
                scores.metrics.get(quality),
                *(own.interval if own else (None, None)),
                own.p_value(other) if own and other and is_tested else None,
                *map(scores.metrics.get, [latency, *others]),
                *(repeats if comparison.has_repeats else ()),
                "yes" if any(point is best for best in comparison.front) else "",
                *[point.flaw.text if point.flaw else ""] * has_flaws,
            ]
        )
    spread = ["runs", f"{quality} sd", f"{latency} sd"] * comparison.has_repeats
    header = "system", "setting", quality, "low", "high", "p", latency, *others, *spread, "Pareto"
    units = {name: comparison.unit(name) for name in (latency, *others)}
    return Table([*header, *["note"] * has_flaws], rows, units | {f"{latency} sd": units[latency]})


def best_table(comparison: Comparison) -> Table:
    """For every latency: each run is the best from its own until that of the next."""
    rows: list[list[Cell]] = [
        [point.system, point.setting, comparison.x(point), comparison.y(point)]
        for point in comparison.front
    ]
    start = f"from {comparison.latency}"
    header = ["system", "setting", start, comparison.quality]
    return Table(header, rows, {start: comparison.unit(comparison.latency)})


def within_table(comparison: Comparison, latencies: Sequence[float]) -> Table:
    def merit(point: Point | None) -> float:
        return comparison.merit(point, comparison.quality) if point else -inf

    chosen = [
        [comparison.best_within(system, latency) for latency in latencies]
        for system in comparison.curves
    ]
    tops = [max(map(merit, column)) for column in zip(*chosen, strict=True)]
    best = {
        (row, column + 1)
        for row, points in enumerate(chosen)
        for column, point in enumerate(points)
        if point and merit(point) == tops[column]
    }
    qualities = ([comparison.y(point) if point else None for point in row] for row in chosen)
    return replace(_by_latency(comparison, latencies, qualities), best=best)


def matched_table(comparison: Comparison, latencies: Sequence[float]) -> Table:
    qualities = (
        [comparison.quality_at(system, latency) for latency in latencies]
        for system in comparison.curves
    )
    return _by_latency(comparison, latencies, qualities)


def _by_latency(
    comparison: Comparison, latencies: Sequence[float], qualities: Iterable[Sequence[Cell]]
) -> Table:
    """A row for each system, and a column for each latency."""
    names = [f"{comparison.latency} {latency:g}" for latency in latencies]
    rows = [[system, *row] for system, row in zip(comparison.curves, qualities, strict=True)]
    return Table(
        ["system", *names], rows, dict.fromkeys(names, comparison.unit(comparison.latency))
    )


def cost_table(comparison: Comparison) -> Table:
    columns = {
        "tokens": "computed_tokens_per_sentence",
        "re-encoded": "reencoded_tokens_per_sentence",
        "backtracked": "backtracked_tokens_per_sentence",
        "words/s": "words_per_second",
        "ms/word p50": "ms_per_word_p50",
        "ms/word p95": "ms_per_word_p95",
        "streams": "streams",
        "empty": "empty_outputs",
        "capped": "capped_outputs",
        "failed": "failed_outputs",
    }
    rows: list[list[Cell]] = [
        [point.system, point.setting, *map(point.run.scores.totals.get, columns.values())]
        for point in comparison.ordered
    ]
    return Table(["system", "setting", *columns], rows)


def _shown(cell: Cell, digits: int) -> str:
    return " ".join(cell_text(cell, digits).split())
