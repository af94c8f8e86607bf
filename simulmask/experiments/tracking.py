"""wandb. It never prompts, and its failures never stop a run."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from simulmask.data.files import read_text
from simulmask.errors import InputError, first_line

if TYPE_CHECKING:
    from simulmask.scoring.run_folder import Run

MODES = ("disabled", "offline", "online")


@dataclass
class TrackingOptions:
    mode: str = "disabled"
    project: str = "simulmask"
    entity: str | None = None
    group: str | None = None  # None: in a sweep, its folder's name

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise InputError(f"wandb.mode must be one of {', '.join(MODES)}")


class Tracker:
    def __init__(self, run: Any = None) -> None:
        self._run = run

    def log(self, values: Mapping[str, Any]) -> None:
        if self._run is not None:
            with _survived():
                self._run.log(dict(values))


@contextmanager
def track(options: TrackingOptions, folder: Path, config: Mapping[str, Any]) -> Iterator[Tracker]:
    run = None
    if options.mode != "disabled":
        with _survived():
            run = _start(options, folder, config)
    try:
        yield Tracker(run)
    finally:
        if run is not None:
            with _survived():
                run.finish()


def log_evaluation(
    options: TrackingOptions, run: "Run", config: Mapping[str, Any], *, is_new: bool
) -> None:
    """A finished run that is met again is logged only if it has not been yet."""
    mark = run.path / "wandb" / f"logged-{options.mode}"
    if options.mode == "disabled" or (mark.exists() and not is_new):
        return
    with _survived(), _start(options, run.path, config) as tracked:
        tracked.log(run.scores.metrics | run.scores.totals | _charts(run, options))
        mark.touch()


def _charts(run: "Run", options: TrackingOptions) -> dict[str, Any]:
    import wandb

    def line(x: str, y: str, points: Any) -> Any:
        table = wandb.Table(columns=[x, y], data=sorted(points))
        return wandb.plot.line(table, x, y, title=f"{y} by {x}")

    scores = run.scores.per_sentence()
    texts = ["index", "source", "reference", "prediction", "delays"]
    rows: Any = [
        [*(getattr(one, name) for name in texts), *(column[row] for column in scores.values())]
        for row, one in enumerate(run.instances)
    ]
    delays = defaultdict(list)
    for one in run.instances:
        for word, delay in enumerate(one.delays, start=1):
            delays[word].append(delay)
    charts = {
        "sentence_table": wandb.Table(columns=[*texts, *scores], data=rows),
        "path": line("target word", "source read", ([w, fmean(d)] for w, d in delays.items())),
    }
    if options.group:  # the settings finished so far, so the last run has the whole curve
        finished = (json.loads(read_text(one)) for one in run.path.parent.glob("*/scores.json"))
        points = ([one["LAAL"], one["BLEU"]] for one in finished)
        charts["sweep"] = line("LAAL", "BLEU", (one for one in points if None not in one))
    return charts


def _start(options: TrackingOptions, folder: Path, config: Mapping[str, Any]) -> Any:
    import wandb

    mode: Any = options.mode
    if mode == "online" and not _has_key():
        warnings.warn("wandb has no key, so it logs offline: run 'wandb login'", stacklevel=1)
        mode = "offline"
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


def _has_key() -> bool:
    import wandb

    return bool(wandb.login(prompt=False, verify=False))


@contextmanager
def _survived() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warnings.warn(f"wandb failed, and the run goes on: {first_line(error)}", stacklevel=1)
