"""All that opens what earlier releases stored. File names are spelt as they wrote them."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from simulmask.errors import InputError
from simulmask.hashing import digest
from simulmask.policies import Confidence, Policy
from simulmask.runs.run import Run
from simulmask.runs.stored import job_record
from simulmask.text.prompt import EDITION, SOURCE, PromptText
from simulmask.warning import warn

Record = Mapping[str, Any]
# Per policy and field: its default before there were protections, and today's.
POLICY_DEFAULTS: dict[type[Policy], dict[str, tuple[Any, Any]]] = {Confidence: {"min_lag": (1, 2)}}
_BEGAN_EARLIER = "began_before_protections"
_SCORE_MARKS = {
    "scores.json": rb'(?s).*"latency_unit":.*"null_reasons":',
    "sentences.tsv": rb"index(\t(BLEU|chrF|chrF\+\+|AL|LAAL)){2}",
    "comet.json": rb'{\s*"model":.*\s*"outputs":',
}
_REPORT_FILE = r"(scores|cost|matched)(-\d+)?\.(csv|md|tex)|quality(_and_cost)?(-\d+)?\.(pdf|png)"
_MODEL_FILES = (
    *("simulmask.json", "config.json", "generation_config.json", "training_args.bin"),
    *("model.safetensors", "model.safetensors.index.json"),
    *("adapter_config.json", "adapter_model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"),
)
_SAMPLES, _SAMPLE_BYTES = 256, 1 << 14  # of each file or array


def unlisted_files(folder: Path, owner: str) -> Iterable[str]:
    """What that kind of command wrote in a folder of 0.1.0, which has no list of it."""
    find = {"run": _run_files, "report": _report_files, "training": _training_files}.get(owner)
    return find(folder) if find else ()


def _run_files(folder: Path) -> Iterator[str]:
    if _starts(folder / "run.yaml", rb"(?s)format_version: .*\nsettings:"):
        yield from ("instances.log", "run.yaml", "config.yaml", "scores.tsv")
    yield from (name for name, mark in _SCORE_MARKS.items() if _starts(folder / name, mark))


def _report_files(folder: Path) -> Iterator[str]:
    if _starts(folder / "report.html", rb"(?s).*<footer>Made by simulmask "):
        yield "report.html"
        names = (path.name for path in folder.glob("report/*"))
        yield from (f"report/{name}" for name in names if re.fullmatch(_REPORT_FILE, name))


def _training_files(folder: Path) -> Iterator[str]:
    if (run := job_record(folder / "training.json")) is None:
        return
    yield "training.json"
    if "history" in run:  # it has saved its model, and removed its states
        yield from _MODEL_FILES
        yield from (shard.name for shard in folder.glob("model-?????-of-?????.safetensors"))
        return
    # Any Trainer's states have such names. Ours have a record, but for one that was cut short.
    named = (re.fullmatch(r"checkpoint-(\d+)", path.name) for path in folder.glob("*/"))
    states = {int(match[1]): folder / match[0] for match in named if match}
    steps = [step for step, state in states.items() if (state / "simulmask.json").exists()]
    if steps:  # they are evenly spaced
        steps.append(max(steps) + (max(steps) - min(steps) or max(steps)))
    for state in filter(None, map(states.get, steps)):
        yield from (f"{state.name}/{file.name}" for file in state.iterdir())


def _starts(path: Path, mark: bytes) -> bool:
    return path.is_file() and bool(re.match(mark, path.read_bytes()))


def rank_logs(
    folder: Path,
    record: Record,
    indices_in: Callable[[Path], set[int]],
    is_input: Callable[[Path], bool],
) -> Iterator[Path]:
    """0.1.0 kept them beside the log. They hold only sentences that the log lacks."""
    if "settings" not in record or "digests" in record:
        return
    lacking = set(range(record["sentences"])) - indices_in(folder / "instances.log")
    for log in sorted(folder.iterdir()):
        if re.fullmatch(r"instances\.[1-9]\d{0,3}\.log", log.name) and not is_input(log):
            with suppress(InputError):
                if lacking >= (indices := indices_in(log)) and indices:
                    lacking -= indices
                    yield log


@dataclass
class BlindSpots:
    """What a run from before 0.3.0 kept no record of, or only a sample. It counts as unchanged."""

    record: Record
    _met: list[str] = field(default_factory=list)

    def hide_value(self, name: str, earlier: Any, now: Any) -> bool:
        if is_hidden := "digests_version" not in self.record and earlier == _sample_of(now) != now:
            self._met.append(name)
        return is_hidden

    def hide_digest(self, name: str, now: str) -> bool:
        if "digests_version" in self.record:
            return False
        if name == "the recordings":  # which `data` covers too
            return True
        if "digests" not in self.record or name.startswith(("the policy's file", "the tensors in")):
            self._met.append(name)
            return True
        return self.hide_value(name, self.record["digests"].get(name), now)

    def warn(self) -> None:
        if self._met:
            warn(f"a run of an earlier release cannot tell every change to {', '.join(self._met)}")


def files_sample(files: Iterable[Path]) -> str:
    """The first half of a fingerprint, `sample+hash`, and all that runs before 0.3.0 hold of it."""
    state = hashlib.sha256()
    for path in files:
        size = path.stat().st_size
        with path.open("rb") as content:
            for start in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                content.seek(start)
                state.update(content.read(_SAMPLE_BYTES))
    return state.hexdigest()[:12]


def arrays_sample(arrays: Iterable[Any]) -> str:
    """As `files_sample`, for tensors or numpy arrays."""
    flat = (array.reshape(-1) for array in arrays if hasattr(array, "reshape"))
    return digest(str(array[:: len(array) // _SAMPLES + 1].tolist()) for array in flat)


def _sample_of(value: Any) -> Any:
    """That of a fingerprint. Any other value stays as it is."""
    match = re.fullmatch(r"([\da-f]{12})\+[\da-f]{12}", value) if isinstance(value, str) else None
    return match[1] if match else value


def with_whole_fingerprints(runs: Sequence[Run]) -> list[Run]:
    """A run of an earlier release knows its model by a sample. It joins the one model that fits."""
    wholes: dict[str, set[str]] = defaultdict(set)
    for model in (run.record["settings"]["model"] for run in runs if run.is_ours):
        wholes[_sample_of(model)] |= {model} - {_sample_of(model)}

    def completed(run: Run) -> Run:
        if not run.is_ours or len(fitting := wholes[run.record["settings"]["model"]]) != 1:
            return run
        settings = run.record["settings"] | {"model": min(fitting)}
        return replace(run, record={**run.record, "settings": settings})

    return list(map(completed, runs))


def with_protect(record: dict[str, Any]) -> dict[str, Any]:
    """A run whose settings lack it was made without. The mark stays once they hold it."""
    if not isinstance(record.get("settings"), dict) or "protect" in record["settings"]:
        return record
    parts = (key for key in ("settings", "config") if isinstance(record.get(key), dict))
    return (
        record | {key: record[key] | {"protect": False} for key in parts} | {_BEGAN_EARLIER: True}
    )


def with_catch_up(record: dict[str, Any]) -> dict[str, Any]:
    """A run on speech whose settings lack it heard its sound step by step."""
    settings, config = record.get("settings"), record.get("config")
    is_heard = record.get("source_type") == "speech" and isinstance(settings, dict)
    if not is_heard or "data.catch_up" in record["settings"]:
        return record
    record = record | {"settings": record["settings"] | {"data.catch_up": False}}
    if isinstance(config, dict) and isinstance(config.get("data"), dict):
        record["config"] = config | {"data": config["data"] | {"catch_up": False}}
    return record


def catches_up(record: Record) -> bool:
    """The default of `data.catch_up`, so that a stored run goes on as it began."""
    if marks(record) and record["settings"].get("data.catch_up") is False:
        warn("this run was begun by an earlier release, so it stays with data.catch_up=false")
        return False
    return True


def speech_as_begun(record: Record, given: Collection[str]) -> dict[str, Any]:
    """The `speech` settings of a run from when an unrounded Whisper was the default."""
    if not (marks(record) and (model := record["settings"].get("speech.model"))):
        return {}
    earlier = {"model": model, "weights": "stock"}
    return {name: value for name, value in earlier.items() if f"speech.{name}" not in given}


def marks(record: Record) -> dict[str, Any]:
    """What a new record of the same run takes over."""
    return {_BEGAN_EARLIER: True} if record.get(_BEGAN_EARLIER) else {}


def as_begun(
    record: Record, protect: bool, policy: Policy, given: Collection[str]
) -> tuple[bool, dict[str, Any]]:
    """`protect`, and the policy's fields to change, so that a stored run goes on as it began.

    Today's defaults give way to the earlier ones that it holds, but for the settings in `given`.
    """
    if not marks(record):
        return protect, {}
    fields = {
        name: earlier
        for kind, defaults in POLICY_DEFAULTS.items()
        for name, (earlier, today) in defaults.items()
        if isinstance(policy, kind) and f"policy.{name}" not in given
        if (record["settings"].get(f"policy.{name}"), getattr(policy, name)) == (earlier, today)
    }
    if "protect" in given and protect:  # which is refused
        return protect, fields
    if protect or fields:
        kept = "".join(f", policy.{name}={value}" for name, value in fields.items())
        warn(
            f"this run was begun by an earlier release, so it stays without protections "
            f"(protect=false{kept}); overwrite=true makes it anew with today's defaults"
        )
    return False, fields


def is_unchecked(record: Record) -> bool:
    """True if `eval` has not looked for doubts about that run's corpus."""
    return "accept" not in record


def comet_had_sources(stored: Record, run: Run) -> bool:
    """Releases before 0.3.0 gave it a recording's name instead."""
    return "source" in stored or not run.is_speech


def checkpoint_fields(stored: Record) -> dict[str, Any]:
    """Those of a simulmask.json, with what formats 1 and 2 lack."""
    prompt = {"stop": (), **stored["prompt"]}
    lacking = {"prompt_edition": 1, "language_pairs": (), "history": "joined"}
    lacking |= {"marks_end": False, "marks_turns": False}
    return {**lacking, **stored, "prompt": prompt}


def prompt_edition(record: Record) -> int | None:
    """That of the default prompts when the run began, if it is an earlier one."""
    edition = record.get("prompt_edition", 1) if record else EDITION
    return None if edition == EDITION else edition


def chat_prompt(record: Record, today: Mapping[str, str]) -> PromptText | None:
    """The stored one, if its edition gives another today: it holds the date when the run began."""
    if (stored := record.get("prompt")) and stored != today:
        return PromptText(stored.get("prefix", "") + SOURCE + stored["separator"])
    return None
