"""One page that holds everything, and its figures and tables as files."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from simulmask import __version__
from simulmask.config.commands import ReportOptions
from simulmask.corpora.options import listed
from simulmask.declaring import takes
from simulmask.errors import InputError
from simulmask.files import require_writable_folder, write_whole
from simulmask.report import tables
from simulmask.report.browser import browser_data
from simulmask.report.comparison import Comparison
from simulmask.report.figures import page_figure, save_figures
from simulmask.report.finding import Finder
from simulmask.report.flaws import flaw_of
from simulmask.report.headings import headings
from simulmask.report.repeats import averaged, check_over
from simulmask.report.systems import Point, as_points, check_join, source_pace
from simulmask.runs.folder import RunFolder
from simulmask.runs.identity import RECORDINGS
from simulmask.runs.older import with_whole_fingerprints
from simulmask.runs.outputs import OutputFolder
from simulmask.runs.run import Run
from simulmask.scoring.metrics import as_metrics
from simulmask.scoring.options import Scoring, ScoringOptions
from simulmask.text.languages import Language
from simulmask.warning import collected_warnings, collecting_warnings

Section = dict[str, Any]  # what the page shows of one test set
PAGE, FILES = "report.html", "report"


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
        return [dict(zip(table.header, row, strict=True)) for table in made for row in table.rows]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Report({str(self.path)!r}, {len(self.runs)} run(s))"

    def _repr_html_(self) -> str:
        return "".join(
            (section["figure"].html() if section["figure"] else "")
            + section["tables"]["scores"].html()
            for section in self._sections
        )


@collecting_warnings()
@takes(ReportOptions)
def make_report(
    runs: Any,
    output_dir: str | Path | None = None,
    *,
    baseline: Run | str | Path | None = None,
    segments: str | Path | None = None,
    references: str | Path | Sequence[str | Path] = (),
    accept: Sequence[str] = (),
    **settings: Any,
) -> Report:
    """Compare runs in a page, figures and tables, as `simulmask report` does.

    Args:
        runs: a `Run`, a log, or a folder that is searched for runs, or a list of such.
        output_dir: by default the first folder.
        baseline: the run to test the others against; by default the best.
        segments, references, accept: as for `load_run`, but only for the logs that lack them.
        **settings: those of the command, such as `quality`, `latency`, `at` and `metrics`.
    """
    config = ReportOptions(**settings)
    targets = list(map(Language.from_code, listed(config.target_lang)))
    data: dict[str, Any] = {"segments": segments, "references": references, "accept": accept}
    options = ScoringOptions(**Scoring.take_from(settings), **data, fills_in=True)
    metrics = as_metrics(config.metrics)
    if not (given := [runs] if isinstance(runs, Run | str | Path) else list(runs)):
        raise InputError("runs needs at least one folder")
    folder = Path(output_dir).expanduser() if output_dir else _home(given[0])
    require_writable_folder(folder)

    found = with_whole_fingerprints(Finder(targets, options).read(given))
    for run in found:
        run.measure(metrics)
    check_over(found, listed(config.over))
    check_join(found, listed(config.join))
    writer = _Writer(config, _folder(baseline) if baseline else None)
    return Report(folder / PAGE, found, writer.write(found, folder))


def _home(run: Run | str | Path) -> Path:
    """Where a report on it goes."""
    is_lone_log = not isinstance(run, Run) and RunFolder.at(run).other_log
    return _folder(run).parent if is_lone_log else _folder(run)


def _folder(run: Run | str | Path) -> Path:
    return run.path if isinstance(run, Run) else RunFolder.at(run).path


@dataclass(frozen=True)
class _Writer:
    config: ReportOptions
    baseline: Path | None

    def write(self, runs: Sequence[Run], folder: Path) -> list[Section]:
        comparisons = self._comparisons(runs)
        for point in (point for comparison in comparisons for point in comparison.points):
            if point.flaw and point.flaw.is_grave:
                cause = f"{point.run.path}: {point.flaw.text}"
                if self._is_baseline(point.run):
                    raise InputError(f"the baseline cannot be {cause}")
                warnings.warn(f"Not compared: {cause}", stacklevel=1)  # its section says so
        outputs = OutputFolder(folder, "report")
        outputs.check([PAGE])
        with outputs.locked(), outputs.drafting(removing=outputs.written()) as draft:
            (files := draft / FILES).mkdir()
            titled = zip(comparisons, headings(comparisons), strict=True)
            sections = [
                self._section(comparison, files, f"-{number}" if len(comparisons) > 1 else "")
                | {"heading": heading}
                for number, (comparison, heading) in enumerate(titled, start=1)
            ]
            write_whole(draft / PAGE, self._page(sections, runs))
        return sections

    def _page(self, sections: Sequence[Section], runs: Sequence[Run]) -> Iterator[str]:
        templates = Environment(
            loader=PackageLoader(__package__, "page"), autoescape=True, undefined=StrictUndefined
        )
        of_runs = {text for run in runs for text in run.scores.warnings}
        notes = [text for text in collected_warnings() if text not in of_runs]
        return templates.get_template(PAGE).generate(
            title=self.config.title, sections=sections, notes=notes, version=__version__
        )

    def _comparisons(self, runs: Sequence[Run]) -> list[Comparison]:
        """One for each test set and, if latency is a time, for each pace. The largest is first."""
        names = {name.lower(): name for run in runs for name in run.scores.metrics}
        for asked in (self.config.quality, self.config.latency):
            if asked.lower() not in names:
                raise InputError(f"no run has {asked!r}; they have {', '.join(names.values())}")
        if self.baseline and not any(self._is_baseline(run) for run in runs):
            raise InputError(f"the baseline {self.baseline} is not among the runs")
        quality, latency = names[self.config.quality.lower()], names[self.config.latency.lower()]
        alike = defaultdict(list)
        for run in runs:
            alike[run.test_set, source_pace(run) if latency.endswith("_ms") else ""].append(run)
        comparisons = (
            Comparison(self._points(same, runs), quality, latency, pace)
            for (_, pace), group in alike.items()
            for same in _by_recordings(group)
        )
        return sorted(comparisons, key=lambda comparison: comparison.size, reverse=True)

    def _points(self, runs: Sequence[Run], everyone: Sequence[Run]) -> list[Point]:
        flaws = {run.path: flaw for run in runs if (flaw := flaw_of(run, everyone))}
        grave = {path for path, flaw in flaws.items() if flaw.is_grave}
        means = averaged([run for run in runs if run.path not in grave], listed(self.config.over))
        points = as_points(
            [*means, *(run for run in runs if run.path in grave)], listed(self.config.join)
        )
        return [replace(point, flaw=flaws.get(point.run.path)) for point in points]

    def _is_baseline(self, run: Run) -> bool:
        paths = (path.resolve() for path in (run.path, *run.repeats))
        return self.baseline is not None and self.baseline.resolve() in paths

    def _section(self, comparison: Comparison, folder: Path, suffix: str) -> Section:
        def rank(point: Point) -> tuple[bool, float]:
            return self._is_baseline(point.run), comparison.merit(point, comparison.quality)

        baseline = max(plotted := comparison.plotted, key=rank, default=None)
        made = {
            "scores": tables.scores_table(comparison, baseline),
            "cost": tables.cost_table(comparison),
        }
        if plotted:
            latencies = self.config.at or comparison.round_latencies()
            made["best"] = tables.best_table(comparison)
            made["within"] = tables.within_table(comparison, latencies)
            made["matched"] = tables.matched_table(comparison, latencies)
        for name, table in made.items():
            texts = {"csv": table.csv(), "md": table.markdown(), "tex": table.latex()}
            for kind, text in texts.items():
                write_whole(folder / f"{name}{suffix}.{kind}", [text])
        if plotted:
            save_figures(comparison, folder, suffix)
        signatures = (
            item for point in comparison.points for item in point.run.scores.signatures.items()
        )
        return {
            "comparison": comparison,
            "baseline": baseline,
            "tables": made,
            "figure": page_figure(comparison) if plotted else None,
            "signatures": list(dict.fromkeys(signatures)),
            "browser": browser_data(comparison, self.config.browse),
        }


def _by_recordings(runs: Sequence[Run]) -> list[Sequence[Run]]:
    """Only runs of ours know the content of theirs. The others join them, if those all agree."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.record.get("digests", {}).get(RECORDINGS)].append(run)
    return list(groups.values()) if len(groups.keys() - {None}) > 1 else [runs]
