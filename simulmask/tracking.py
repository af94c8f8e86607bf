"""wandb. It never prompts, and its failures never stop a run."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from simulmask.config.commands import TrackingOptions
from simulmask.errors import InputError, first_line
from simulmask.files import read_text
from simulmask.hashing import digest
from simulmask.runs.run import Run

Log = Callable[[Mapping[str, Any]], None]


@contextmanager
def track(options: TrackingOptions, folder: Path, config: Mapping[str, Any]) -> Iterator[Log]:
    run, exit_code = None, 1
    if options.mode != "disabled":
        with _survived():
            run = _start(options, _usable_mode(options), folder, config)

    def log(values: Mapping[str, Any]) -> None:
        if run is not None:
            with _survived():
                run.log(dict(values))

    try:
        yield log
        exit_code = 0
    finally:
        if run is not None:
            with _survived():
                run.finish(exit_code=exit_code)


@contextmanager
def crashes_logged(
    options: TrackingOptions, folder: Path, config: Mapping[str, Any]
) -> Iterator[None]:
    """For a job that is otherwise logged only at its end. Refused settings are no crash."""
    try:
        yield
    except InputError:
        raise
    except BaseException:
        with track(options, folder, config):
            raise


def log_evaluation(
    options: TrackingOptions, run: Run, config: Mapping[str, Any], *, has_failed: bool
) -> None:
    """The same scores go to the same place only once."""
    if options.mode == "disabled":
        return
    with _survived():
        mode, values = _usable_mode(options), run.scores.metrics | run.scores.totals
        values |= {f"protections/{name}": acts for name, acts in run.scores.protections.items()}
        logged = digest(map(str, [options.entity, options.project, values]))
        mark = run.path / "wandb" / f"logged-{mode}-{logged}"
        if not mark.exists():
            with _start(options, mode, run.path, config) as tracked:
                tracked.log(values | _charts(run, options))
                tracked.finish(exit_code=int(has_failed))
            mark.touch()


def _charts(run: Run, options: TrackingOptions) -> dict[str, Any]:
    import wandb

    def line(x: str, y: str, points: Any) -> Any:
        table = wandb.Table(columns=[x, y], data=sorted(points))
        return wandb.plot.line(table, x, y, title=f"{y} by {x}")

    columns: Any = ["index", "source", "reference", "prediction", "delays"]
    columns += [*run.scores.statistics, "flags"]
    rows: Any = [[row[name] for name in columns] for row in run.table]
    delays = defaultdict(list)
    for sentence in run.instances:
        for word, delay in enumerate(sentence.delays, start=1):
            delays[word].append(delay)
    charts = {
        "sentence_table": wandb.Table(columns=columns, data=rows),
        "path": line("target word", "source read", ([w, fmean(d)] for w, d in delays.items())),
    }
    if options.group:  # the settings finished so far, so the last run has the whole curve
        finished = (json.loads(read_text(file)) for file in run.path.parent.glob("*/scores.json"))
        points = ([scores["LAAL"], scores["BLEU"]] for scores in finished)
        charts["sweep"] = line("LAAL", "BLEU", (point for point in points if None not in point))
    return charts


def _start(options: TrackingOptions, mode: Any, folder: Path, config: Mapping[str, Any]) -> Any:
    import wandb

    folder.mkdir(parents=True, exist_ok=True)
    return wandb.init(
        mode=mode,
        project=options.project,
        entity=options.entity,
        group=options.group,
        name=folder.name,
        dir=folder.resolve(),  # its service may have been started in another working folder
        config=dict(config),
        reinit="create_new",
        settings=wandb.Settings(quiet=True, console="off"),
    )


def _usable_mode(options: TrackingOptions) -> str:
    import wandb

    if options.mode == "online" and not wandb.login(prompt=False, verify=False):
        warnings.warn("wandb has no key, so it logs offline: run 'wandb login'", stacklevel=1)
        return "offline"
    return options.mode


@contextmanager
def _survived() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warnings.warn(f"wandb failed, and the run goes on: {first_line(error)}", stacklevel=1)
