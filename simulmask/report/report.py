"""One page that holds everything, and its figures and tables as files."""

import base64
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined

from simulmask import __version__
from simulmask.data.files import write_whole
from simulmask.data.outputs import OutputFolder
from simulmask.errors import InputError
from simulmask.report import tables
from simulmask.report.comparison import Comparison
from simulmask.report.figures import STYLE, has_cost, quality_figure
from simulmask.report.systems import Point, as_points
from simulmask.scoring.run_folder import Run

PAGE, FILES = "report.html", "report"
_RELEASED_NAME = re.compile(
    r"(scores|cost|matched)(-\d+)?\.(csv|md|tex)|quality(_and_cost)?(-\d+)?\.(pdf|png)"
)


@dataclass(frozen=True)
class Report:
    title: str = "Simultaneous translation"
    quality: str = "BLEU"
    latency: str = "LAAL"
    at: Sequence[float] = ()
    baseline: Path | None = None
    browse: int = 2000

    def write(self, runs: Sequence[Run], folder: Path, notes: Sequence[str] = ()) -> Path:
        """Runs on different sentences get a section each."""
        comparisons = self._comparisons(runs)
        outputs = OutputFolder(folder, "report", _released_files)
        outputs.check([PAGE])
        with outputs.locked(), outputs.drafting(removing=outputs.written()) as draft:
            self._write(comparisons, draft, notes)
        return folder / PAGE

    def _write(self, comparisons: Sequence[Comparison], folder: Path, notes: Sequence[str]) -> None:
        (folder / FILES).mkdir()
        sections = [
            self._section(one, folder / FILES, f"-{number}" if len(comparisons) > 1 else "")
            for number, one in enumerate(comparisons, start=1)
        ]
        templates = Environment(
            loader=PackageLoader(__package__, "page"), autoescape=True, undefined=StrictUndefined
        )
        page = templates.get_template(PAGE).generate(
            title=self.title, sections=sections, notes=notes, version=__version__
        )
        write_whole(folder / PAGE, page)

    def _comparisons(self, runs: Sequence[Run]) -> list[Comparison]:
        names = {name.lower(): name for run in runs for name in run.scores.metrics}
        for asked in (self.quality, self.latency):
            if asked.lower() not in names:
                raise InputError(f"no run has {asked!r}; they have {', '.join(names.values())}")
        if self.baseline and not any(self._is_baseline(run) for run in runs):
            raise InputError(f"the baseline {self.baseline} is not among the runs")
        by_test_set = defaultdict(list)
        for run in runs:
            by_test_set[run.test_set].append(run)
        axes = names[self.quality.lower()], names[self.latency.lower()]
        return [Comparison(as_points(same), *axes) for same in by_test_set.values()]

    def _is_baseline(self, run: Run) -> bool:
        return self.baseline is not None and run.path.resolve() == self.baseline.resolve()

    def _section(self, comparison: Comparison, folder: Path, suffix: str) -> dict[str, Any]:
        plotted = [one for curve in comparison.curves.values() for one in curve]
        baseline = max(
            plotted, key=lambda one: (self._is_baseline(one.run), comparison.y(one)), default=None
        )
        made = {
            "scores": tables.scores_table(comparison, baseline),
            "cost": tables.cost_table(comparison),
        }
        if plotted and (latencies := self.at or comparison.round_latencies()):
            made["matched"] = tables.matched_table(comparison, latencies)
        for name, table in made.items():
            for kind, text in {
                "csv": table.csv(),
                "md": table.markdown(),
                "tex": table.latex(),
            }.items():
                write_whole(folder / f"{name}{suffix}.{kind}", [text])
        signatures = (
            item for one in comparison.points for item in one.run.scores.signatures.items()
        )
        return {
            "comparison": comparison,
            "baseline": baseline,
            "tables": made,
            "figure": _save_figures(comparison, folder, suffix) if plotted else None,
            "signatures": list(dict.fromkeys(signatures)),
            "browser": self._browser(comparison),
        }

    def _browser(self, comparison: Comparison) -> dict[str, Any]:
        points = comparison.ordered
        fullest = max(points, key=lambda one: bool(one.run.record)).run.instances
        shown = fullest[: self.browse]
        return {
            "total": len(fullest),
            "quality": comparison.quality,
            "latency": comparison.latency,
            "sentences": [[one.source, one.reference] for one in shown],
            "runs": [self._browsed_run(point, comparison) for point in points],
        }

    def _browsed_run(self, point: Point, comparison: Comparison) -> dict[str, Any]:
        def score(name: str, row: int) -> float | None:
            statistic = point.run.scores.statistics.get(name)
            value = statistic.sentence_score(statistic.rows[row]) if statistic else None
            return None if value is None or isnan(value) else round(value, 2)

        return {
            "name": point.name,
            "outputs": [
                [
                    *(one.prediction, one.delays, one.source_length),
                    *(score(name, row) for name in (comparison.quality, comparison.latency)),
                    one.error or ("cut off by the length cap" if one.capped else ""),
                ]
                for row, one in enumerate(point.run.instances[: self.browse])
            ],
        }


def _released_files(folder: Path) -> Iterator[str]:
    if (folder / PAGE).is_file() and b"<footer>Made by simulmask " in (folder / PAGE).read_bytes():
        yield PAGE
        names = (path.name for path in (folder / FILES).glob("*"))
        yield from (f"{FILES}/{name}" for name in names if _RELEASED_NAME.fullmatch(name))


def _save_figures(comparison: Comparison, folder: Path, suffix: str) -> str:
    """Returns the fuller one as a data URL."""
    kinds = {"quality": False} | ({"quality_and_cost": True} if has_cost(comparison) else {})
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for name, with_cost in kinds.items():
            figure = quality_figure(comparison, with_cost=with_cost)
            for kind in ("pdf", "png"):
                figure.savefig(folder / f"{name}{suffix}.{kind}", dpi=200)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
