"""Users' metrics in a run folder. What they gave is stored, so that it outlasts their code."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simulmask.errors import InputError
from simulmask.hashing import digest
from simulmask.runs.stored import stored_json
from simulmask.scoring.flags import Flag
from simulmask.scoring.latency import DOCUMENT_METRICS, LATENCY_METRICS
from simulmask.scoring.metrics import Metric, name_of
from simulmask.scoring.quality import QUALITY_METRICS
from simulmask.scoring.scores import Scores
from simulmask.scoring.statistics import Recorded
from simulmask.warning import warn

FILE = "own_metrics.json"
FORMAT_VERSION = 1
_NAME = re.compile(r"\w[\w .+@%()/-]{0,59}")  # it heads a column, also in a spreadsheet
_TAKEN = re.compile(
    "|".join(
        [
            *map(re.escape, (*QUALITY_METRICS, "COMET", *Scores("").to_dict())),
            f"({'|'.join(LATENCY_METRICS | DOCUMENT_METRICS)})(_CA)?(_ms)?",
            "index|source|reference|prediction|delays|error|by_language|sentences|documents|streams",
            r"(empty|capped|failed)_outputs|unwritable_tokens|\w+ed_tokens_per_sentence",
            *("flags", *(flag.total for flag in Flag)),
            r"words_per_second|ms_per_word_p\d+|latency|timing|segments|decoding",
            "recogniser_(WER|LongYAAL|LAAL)",
        ]
    ),
    re.IGNORECASE,
)


def check_names(metrics: Sequence[Metric]) -> None:
    names = list(map(name_of, metrics))
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(f"{name!r} cannot be a metric's name: use up to 60 letters and digits")
        if _TAKEN.fullmatch(name) or names.count(name) > 1:
            raise InputError(f"a score is already called {name}: give the metric another name")


def record(scores: Scores, names: Sequence[str]) -> dict[str, Any]:
    entries = {}
    for name in filter(scores.statistics.__contains__, names):
        own = scores.statistics[name]
        groups = {pair: own.within(pair, lines) for pair, lines in scores.language_pairs().items()}
        entries[name] = {
            "higher_is_better": scores.higher_is_better[name],
            "signature": scores.signatures.get(name),
            **Recorded(own.value, own.resampled, own.per_sentence, groups).to_json(),
        }
    return {"format_version": FORMAT_VERSION, "outputs": _digest(scores), "metrics": entries}


def restore(path: Path, scores: Scores) -> list[str]:
    """Add those that were measured on these very outputs. Returns their names."""
    with stored_json(path, FORMAT_VERSION, "remove it, and name the metrics again") as stored:
        entries = stored["metrics"] if stored["outputs"] == _digest(scores) else {}
        for name in list(filter(_TAKEN.fullmatch, entries)):  # it was free in an earlier release
            warn(f"a score is now called {name}, so your metric of that name is own_{name}")
            entries[f"own_{name}"] = entries.pop(name)
        for name, entry in entries.items():
            statistic = Recorded.from_json(entry)
            scores.add(name, statistic, entry["higher_is_better"], entry["signature"])
    return list(entries)


def _digest(scores: Scores) -> str:
    """Of all that a user's metric may look at."""
    return digest(map(repr, scores.outputs))
