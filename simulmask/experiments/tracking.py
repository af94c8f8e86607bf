"""wandb. It never prompts, and its failures never stop a run."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simulmask.errors import InputError, first_line

MODES = ("disabled", "offline", "online")


@dataclass
class TrackingOptions:
    mode: str = "disabled"
    project: str = "simulmask"
    entity: str | None = None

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
        name=folder.name,
        dir=folder,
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
