"""Runs that differ only in a seed, or in what the user names, as one with a mean and a spread."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from simulmask.errors import InputError
from simulmask.hashing import digest
from simulmask.runs.run import Run
from simulmask.scoring.scores import Scores
from simulmask.scoring.statistics import Recorded

SEEDS = ("seed",)


def check_over(runs: Sequence[Run], over: Sequence[str]) -> None:
    for name in set(over) - set(SEEDS):
        if not any(_is_named(key, [name]) for run in runs for key in _settings(run)):
            raise InputError(f"over={name}: no run has such a setting")


def averaged(runs: Sequence[Run], over: Sequence[str]) -> list[Run]:
    """`over` names settings, also those of a checkpoint's training, by their last parts."""
    groups = defaultdict(list)
    for run in runs:
        own = _settings(run)
        fixed = {key: value for key, value in own.items() if not _is_named(key, over)}
        if "model" not in fixed:
            fixed = {key: value for key, value in fixed.items() if not key.startswith("training.")}
        elif "training" in run.record:  # it is known by how it was trained
            fixed["model"] = digest(
                str(item) for item in fixed.items() if item[0].startswith("training.")
            )
        varied = str([value for key, value in own.items() if _is_named(key, over)])
        groups[str(sorted(fixed.items())) if own else id(run)].append((run, fixed, varied))
    merged: list[Run] = []
    for group in groups.values():
        same, (fixed, *_), varied = zip(*group, strict=True)
        merged += [_mean(same, fixed)] if len(same) == len(set(varied)) > 1 else same
    return merged


def _settings(run: Run) -> dict[str, Any]:
    trained = {f"training.{key}": value for key, value in run.record.get("training", {}).items()}
    return {**run.record.get("settings", {}), **trained}


def _is_named(key: str, names: Sequence[str]) -> bool:
    names = ["model" if name == "model.name" else name for name in names]
    return any(key == name or (key.endswith(f".{name}") and name != "model") for name in names)


def _mean(runs: Sequence[Run], fixed: dict[str, Any]) -> Run:
    """Its sentences are those of the first."""
    first, every = runs[0], [run.scores for run in runs]
    scores = replace(first.scores, metrics={}, statistics={}, higher_is_better={}, null_reasons={})
    spread = {}
    for name, own in first.scores.statistics.items():
        if all(name in member.statistics for member in every):
            values = [member.statistics[name].value for member in every]
            count = min(len(member.statistics[name].resampled) for member in every)
            resampled = np.mean([member.statistics[name].resampled[:count] for member in every], 0)
            mean = Recorded(fmean(values), resampled, own.per_sentence)
            scores.add(name, mean, first.scores.higher_is_better[name], None)
            spread[name] = stdev(values)
    scores.warnings = list(dict.fromkeys(text for member in every for text in member.warnings))
    scores.totals = {name: _mean_total(name, every) for name in scores.totals}
    name = _common_name([run.record["config"]["model"]["name"] for run in runs])
    settings = {key: value for key, value in fixed.items() if not key.startswith("training.")}
    record = {
        **first.record,
        "settings": {"model": name} | settings,
        "config": {**first.record["config"], "model": {"name": name}},
    }
    return replace(
        first, record=record, scores=scores, repeats=[run.path for run in runs], spread=spread
    )


def _mean_total(name: str, every: Sequence[Scores]) -> float | None:
    values = [value for member in every if (value := member.totals.get(name)) is not None]
    return (values[0] if len(set(values)) == 1 else fmean(values)) if values else None


def _common_name(models: Sequence[str]) -> str:
    """`method=prefix` of `method=prefix,train.seed=0` and its like, or `ck` of `ck1` and `ck2`."""
    names = [Path(model).name for model in models]
    parts = [name.split(",") for name in names]
    shared = [part for part in parts[0] if all(part in own for own in parts)]
    stems = {name.rstrip("0123456789-_") for name in names if "=" not in name}
    stem = stems.pop() if len(stems) == 1 else ""
    return ",".join(shared) or stem or Path(models[0]).parent.name or "mean"
