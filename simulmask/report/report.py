"""One page that holds everything, and its figures and tables as files."""

import base64
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined

from simulmask import __version__
from simulmask.data.files import require_writable_folder, write_whole
from simulmask.data.outputs import OutputFolder
from simulmask.errors import InputError, require_count
from simulmask.report import tables
from simulmask.report.comparison import Comparison
from simulmask.report.figures import STYLE, has_cost, quality_figure
from simulmask.report.repeats import SEEDS, averaged, check_over
from simulmask.report.systems import Point, as_points, find_runs
from simulmask.scoring.metrics import as_metrics
from simulmask.scoring.run_folder import Run, RunFolder
from simulmask.scoring.scores import check_source_rate

Section = dict[str, Any]  # what the page shows of one test set
PAGE, FILES = "report.html", "report"
_RELEASED_NAME = re.compile(
    r"(scores|cost|matched)(-\d+)?\.(csv|md|tex)|quality(_and_cost)?(-\d+)?\.(pdf|png)"
)


@dataclass(frozen=True, repr=False)
class Report:
    """What `make_report` has written. A notebook shows its figures and scores.

    Attributes:
        path: the page. Its figures and tables are in the `report` folder beside it.
        runs: all that it covers.
    """

    path: Path
    runs: Sequence[Run]
    _sections: Sequence[Section]

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row of scores for each point: `pandas.DataFrame(report.table)`."""
        made = (section["tables"]["scores"] for section in self._sections)
        return [dict(zip(one.header, row, strict=True)) for one in made for row in one.rows]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Report({str(self.path)!r}, {len(self.runs)} run(s))"

    def _repr_html_(self) -> str:
        return "".join(
            f'<img src="{one["figure"]}">' * bool(one["figure"]) + one["tables"]["scores"].html()
            for one in self._sections
        )


def make_report(
    runs: Any,
    output_dir: str | Path | None = None,
    *,
    title: str = "Simultaneous translation",
    quality: str = "BLEU",
    latency: str = "LAAL",
    at: Sequence[float] = (),
    baseline: Run | str | Path | None = None,
    metrics: Any = (),
    over: Sequence[str] = SEEDS,
    target_lang: str | None = None,
    source_rate: float | None = None,
    browse: int = 2000,
) -> Report:
    """Compare runs in a page, figures and tables, as `simulmask report` does.

    Args:
        runs: a `Run` or a folder that is searched for runs, or a list of either.
        output_dir: by default the first folder.
        quality, latency: the metrics on the two axes.
        at: the latencies at which to compare quality; by default round ones.
        baseline: the run to test the others against; by default the best.
        metrics: more to measure on every run, as for `load_run`.
        over: runs that differ only in these settings are shown as their mean and spread.
        target_lang, source_rate: as for `load_run`.
        browse: how many sentences the page holds per test set.
    """
    check_source_rate(source_rate)
    require_count("browse", browse, least=0)
    own, over = as_metrics(metrics), [over] if isinstance(over, str) else over
    if not (given := [runs] if isinstance(runs, Run | str | Path) else list(runs)):
        raise InputError("runs needs at least one folder")
    folder = Path(output_dir).expanduser() if output_dir else _folder(given[0])
    require_writable_folder(folder)

    loaded = {one.path.resolve(): one for one in given if isinstance(one, Run)}
    found, problems = [], []
    for path in find_runs(list(map(_folder, given))):
        try:
            found.append(
                loaded.get(path.resolve()) or RunFolder(path).load(target_lang, source_rate)
            )
        except InputError as error:
            problems.append(str(error))
    if not found:
        raise InputError(problems[0])
    for note in (notes := [f"Left out: {problem}" for problem in problems]):
        warnings.warn(note, stacklevel=2)
    for run in found:
        run.measure(own)
    check_over(found, over)
    writer = _Writer(
        title, quality, latency, at, _folder(baseline) if baseline else None, browse, over
    )
    return Report(folder / PAGE, found, writer.write(found, folder, notes))


def _folder(run: Run | str | Path) -> Path:
    return run.path if isinstance(run, Run) else RunFolder.at(run).path


@dataclass(frozen=True)
class _Writer:
    title: str
    quality: str
    latency: str
    at: Sequence[float]
    baseline: Path | None
    browse: int
    over: Sequence[str]

    def write(self, runs: Sequence[Run], folder: Path, notes: Sequence[str]) -> list[Section]:
        """Runs on different sentences get a section each."""
        comparisons = self._comparisons(runs)
        outputs = OutputFolder(folder, "report", _released_files)
        outputs.check([PAGE])
        with outputs.locked(), outputs.drafting(removing=outputs.written()) as draft:
            return self._write(comparisons, draft, notes)

    def _write(
        self, comparisons: Sequence[Comparison], folder: Path, notes: Sequence[str]
    ) -> list[Section]:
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
        return sections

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
        return [
            Comparison(as_points(averaged(same, self.over)), *axes) for same in by_test_set.values()
        ]

    def _is_baseline(self, run: Run) -> bool:
        paths = (path.resolve() for path in (run.path, *run.repeats))
        return self.baseline is not None and self.baseline.resolve() in paths

    def _section(self, comparison: Comparison, folder: Path, suffix: str) -> Section:
        plotted = [one for curve in comparison.curves.values() for one in curve]
        baseline = max(
            plotted,
            key=lambda one: (self._is_baseline(one.run), comparison.merit(one, comparison.quality)),
            default=None,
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
            value = statistic.per_sentence[row] if statistic else None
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
