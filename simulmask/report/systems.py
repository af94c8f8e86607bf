"""Naming runs, and joining those that differ only in their latency into a system's curve."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from os.path import commonpath
from pathlib import Path
from typing import Any

from simulmask.corpora.options import listed
from simulmask.errors import InputError
from simulmask.nested import flatten
from simulmask.report.flaws import Flaw
from simulmask.runs.run import Run

# They follow from the model and cache mode, so they tell apart only runs that share those.
_MODEL_DEFAULTS = ("prompt.", "positions", "model.")
_LEADING = ("model", "policy._target_", "search._target_")
_RECORDED_ONLY_IN_USE = ("tail", "speech.", "recogniser.")
# These are recorded as digests, and named by their files.
_FILES = {
    **{key: (key,) for key in ("logits.glossary", "speech.prompt_file", "recogniser.file")},
    "about_file": ("about_file",),
    "data": ("data.source", "data.audio"),
    "model": ("model.name",),
}
# A number alone is no evidence of a curve: `llama3` and `llama4` are two systems.
_KNOB = r"(?:wait[-_]?)?k|wait|hold|lag|delay|latency|chunk|frames?|th(?:resh(?:old)?)?|alpha"
_LATENCY_SETTING = re.compile(
    rf"(?<![^-_ ,])(?:(?:policy\.)?(?:min_|max_)?(?:{_KNOB})[-_=]?\d+(?:\.\d+)?(?:ms)?|\d+ms)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Point:
    run: Run
    system: str
    setting: str  # what tells it from the system's other runs
    flaw: Flaw | None = None

    @property
    def name(self) -> str:
        return f"{self.system}, {self.setting}" if self.setting else self.system


def check_join(runs: Sequence[Run], join: Sequence[str]) -> None:
    for pattern in join:
        if not any(_matches(run, pattern) for run in runs):
            raise InputError(f"join={pattern}: no run's folder has such a name")


def as_points(runs: Sequence[Run], join: Sequence[str] = ()) -> list[Point]:
    """Runs whose folders match one of the patterns in `join` are a curve, whatever they are."""
    joined, ours, theirs = list[Point](), list[Run](), list[Run]()
    for run in runs:
        if pattern := next((wanted for wanted in join if _matches(run, wanted)), None):
            system = re.sub(r"[*?]", "", pattern).strip("-_ ,/") or _place(run).parent.name
            joined.append(Point(run, system, _place(run).name))
        else:
            (ours if run.is_ours else theirs).append(run)
    names_model = len(ours) == 1 or len(ours) < len(runs)
    points = [*joined, *_by_settings(ours, names_model), *_by_folder(theirs)]
    for fact in (source_pace, _cutter):
        points = _qualified(points, fact)
    return _apart(points)


def source_pace(run: Run) -> str:
    """How a text's words were given times, if they were."""
    found = re.match(r"source:([^|]+)", run.scores.signatures.get("timing", ""))
    return found[1].replace("-per-minute", " words a minute") if found else ""


def _cutter(run: Run) -> str:
    return run.scores.signatures.get("segments", "").partition("|")[0]


def _qualified(points: Sequence[Point], fact: Callable[[Run], str]) -> list[Point]:
    """Each system is named with the fact too, if runs differ in it."""
    facts = [fact(point.run) for point in points]
    if len({*facts} - {""}) < 2:
        return list(points)
    return [
        replace(point, system=f"{point.system}, {own}") if own else point
        for point, own in zip(points, facts, strict=True)
    ]


def _apart(points: Sequence[Point]) -> list[Point]:
    """Namesakes are told apart by where they lie."""
    places = defaultdict(list)
    for point in points:
        places[point.name].append(_place(point.run))

    def apart(point: Point) -> Point:
        place = _own_part(_place(point.run), places[point.name])
        return replace(point, system=f"{point.system} ({place})")

    return [apart(point) if len(places[point.name]) > 1 else point for point in points]


def _own_part(path: Path, namesakes: Iterable[Path]) -> str:
    """Without the folders that all have at their start or their end."""
    every = [namesake.parts for namesake in namesakes]
    start = _shared_length(every)
    end = _shared_length([parts[start:][::-1] for parts in every])
    return "/".join(path.parts[start : len(path.parts) - end]) or str(path)


def _shared_length(every: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len({*parts}) == 1, zip(*every, strict=False))))


def _place(run: Run) -> Path:
    """Its folder, or its log without the suffix if that lay alone."""
    path = run.path.resolve()
    log = path.with_suffix("")
    return log.with_suffix("") if path.suffix == ".scores" and log.is_file() else path


def _matches(run: Run, pattern: str) -> bool:
    return bool(pattern.strip("./")) and _place(run).match(pattern)


def _by_folder(runs: Sequence[Run]) -> list[Point]:
    """Another system's `a/k3` and `a/k5`, or `a_k3` and `a_k5`, are one curve."""
    paths = list(map(_place, runs))
    points = []
    for run, path in zip(runs, paths, strict=True):
        setting = _LATENCY_SETTING.search(path.name)
        stem = path.name[: setting.start()].rstrip("-_ ,") if setting else path.name
        above = path.parent.relative_to(commonpath([other.parent for other in paths])).parts
        system = "/".join(filter(None, [*above, stem])) or path.parent.name
        points.append(Point(run, system, setting[0] if setting else ""))
    return points


def _by_settings(runs: Sequence[Run], names_model: bool) -> list[Point]:
    settings = [dict(run.record["settings"]) for run in runs]
    unused = {key: None for own in settings for key in own if key.startswith(_RECORDED_ONLY_IN_USE)}
    knobs = _latency_knobs(settings)
    fixed = [
        {
            key: value
            for key, value in (unused | own).items()
            if key != knobs[own["policy._target_"]]
        }
        for own in settings
    ]
    points = []
    for run, own, rest in zip(runs, settings, fixed, strict=True):
        alike = [one for one in fixed if all(one[key] == rest[key] for key in ("model", "cache"))]
        named = {"policy._target_", "model"} if names_model else {"policy._target_"}
        keys = [
            key
            for key in dict.fromkeys([*_LEADING, *own])
            if key in named
            or _varies(key, rest, alike if key.startswith(_MODEL_DEFAULTS) else fixed)
        ]
        system = ", ".join(filter(None, (_describe(key, run, runs) for key in keys)))
        knob = knobs[own["policy._target_"]]
        points.append(Point(run, system, f"{knob.partition('.')[2]}={own[knob]}" if knob else ""))
    return points


def _latency_knobs(settings: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Per policy, its setting that takes the most values. A varied number beats any text."""
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for setting in settings:
        own = values[setting["policy._target_"]]
        for key, value in setting.items():
            if key.startswith("policy.") and key != "policy._target_":
                own[key].add(repr(value))

    def merit(seen: set[str]) -> tuple[bool, int]:
        return len(seen) > 1 and any(text.lstrip("-")[0].isdigit() for text in seen), len(seen)

    return {
        policy: max(own.items(), key=lambda item: merit(item[1]))[0] if own else ""
        for policy, own in values.items()
    }


def _varies(key: str, own: Mapping[str, Any], others: Iterable[Mapping[str, Any]]) -> bool:
    """A component's own settings are compared only among runs of that component."""
    if key != (owner := f"{key.partition('.')[0]}._target_"):
        others = (other for other in others if other.get(owner) == own.get(owner))
    return key in own and any(
        repr(other[key]) != repr(own[key]) for other in others if key in other
    )


def _describe(key: str, run: Run, runs: Sequence[Run]) -> str:
    value, name = run.record["settings"][key], key.rpartition(".")[2]
    if name == "_target_":
        return str(value).rpartition(".")[2]
    if key == "protect":
        return "protected" if value else "bare"
    if key not in _FILES or value is None:
        return f"{name}={value}"
    file = _file(key, run)
    if key == "data" and {_file(key, other) for other in runs} == {file}:
        return ""  # it is only cut in another way, which `segment` says
    namesakes = [other for other in runs if _file(key, other).name == file.name]
    shown = file.name
    if len(paths := {_file(key, other) for other in namesakes}) > 1:
        shown = f"{_own_part(file, paths)}/{shown}"
    elif len({other.record["settings"].get(key) for other in namesakes}) > 1 and key != "data":
        shown += f" as of {_first_place(key, value, namesakes)}"  # it changed between runs
    return shown if key == "model" else f"{name}={shown}"


def _file(key: str, run: Run) -> Path:
    config = flatten(run.record["config"])
    names = (name for setting in _FILES[key] for name in listed(config.get(setting)))
    return Path(next(names, "given"))


def _first_place(key: str, value: Any, runs: Sequence[Run]) -> str:
    firsts = {run.record["settings"].get(key): _place(run) for run in reversed(runs)}
    return _own_part(firsts[value], firsts.values())
