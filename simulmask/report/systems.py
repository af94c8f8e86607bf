"""Finding runs, and joining those that differ only in their latency into a system's curve."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path
from typing import Any

from simulmask.data.identity import flatten
from simulmask.data.outputs import HIDDEN
from simulmask.errors import InputError
from simulmask.scoring.run_folder import LOG, Run

# They follow from the model and cache mode, so they tell apart only runs that share those.
_MODEL_DEFAULTS = ("prompt.", "positions", "model.")
_NUMBERED = re.compile(r"(?:[\w.]+=|(?<![^-_ ,])[a-z]+-?)?\d[\d.]*$")
_LEADING = ("model", "policy._target_", "search._target_")


@dataclass(frozen=True)
class Point:
    run: Run
    system: str
    setting: str  # what tells it from the system's other runs

    @property
    def name(self) -> str:
        return f"{self.system}, {self.setting}" if self.setting else self.system


def find_runs(roots: Sequence[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for root in roots:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder")
        if not (logs := sorted(log for log in root.rglob(LOG) if HIDDEN not in log.parts)):
            raise InputError(f"there is no {LOG} in or under {root}")
        found |= {log.parent.resolve(): log.parent for log in logs}
    return list(found.values())


def as_points(runs: Sequence[Run]) -> list[Point]:
    ours = [run for run in runs if "settings" in run.record]
    theirs = [run for run in runs if "settings" not in run.record]
    return [*_by_settings(ours), *_by_folder(theirs)]


def _by_folder(runs: Sequence[Run]) -> list[Point]:
    """Another system's `a/k3` and `a/k5`, or `a_k3` and `a_k5`, are one curve."""
    paths = [run.path.resolve() for run in runs]
    points = []
    for run, path in zip(runs, paths, strict=True):
        numbered = _NUMBERED.search(path.name)
        stem = path.name[: numbered.start()].rstrip("-_ ,") if numbered else path.name
        above = path.parent.relative_to(commonpath([one.parent for one in paths])).parts
        system = "/".join(filter(None, [*above, stem])) or path.parent.name
        points.append(Point(run, system, numbered[0] if numbered else ""))
    return points


def _by_settings(runs: Sequence[Run]) -> list[Point]:
    settings = [dict(run.record["settings"]) for run in runs]
    knobs = _latency_knobs(settings)
    fixed = [
        {key: value for key, value in one.items() if key != knobs[one["policy._target_"]]}
        for one in settings
    ]
    varying = _varying(fixed)
    points = []
    for run, own, rest in zip(runs, settings, fixed, strict=True):
        within_model = _varying(
            one for one in fixed if all(one[key] == rest[key] for key in ("model", "cache"))
        )
        keys = [
            key
            for key in dict.fromkeys([*_LEADING, *rest])
            if key == "policy._target_"
            or key in (within_model if key.startswith(_MODEL_DEFAULTS) else varying)
        ]
        system = ", ".join(_describe(key, run, runs) for key in keys)
        knob = knobs[own["policy._target_"]]
        points.append(Point(run, system, f"{knob.partition('.')[2]}={own[knob]}" if knob else ""))
    return points


def _latency_knobs(settings: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Per policy, its setting that takes the most values. A varied number beats any text."""
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for one in settings:
        own = values[one["policy._target_"]]
        for key, value in one.items():
            if key.startswith("policy.") and key != "policy._target_":
                own[key].add(repr(value))

    def merit(seen: set[str]) -> tuple[bool, int]:
        return len(seen) > 1 and any(one.lstrip("-")[0].isdigit() for one in seen), len(seen)

    return {
        policy: max(own.items(), key=lambda item: merit(item[1]))[0] if own else ""
        for policy, own in values.items()
    }


def _varying(settings: Iterable[Mapping[str, Any]]) -> set[str]:
    """A component's own settings are compared only among runs of that component."""
    values = defaultdict(set)
    for one in settings:
        for key, value in one.items():
            group, _, name = key.partition(".")
            owner = None if name == "_target_" else one.get(f"{group}._target_")
            values[key, owner].add(repr(value))
    return {key for (key, _), seen in values.items() if len(seen) > 1}


def _describe(key: str, run: Run, runs: Sequence[Run]) -> str:
    value = run.record["settings"][key]
    if key.endswith("._target_"):
        return str(value).rpartition(".")[2]
    if key == "model":
        namesakes = {one.record["settings"][key] for one in runs if _model(one) == _model(run)}
        return _model(run) if len(namesakes) == 1 else f"{_model(run)} {value[-6:]}"
    return f"{key.rpartition('.')[2]}={value}"


def _model(run: Run) -> str:
    return Path(flatten(run.record["config"])["model.name"]).name
