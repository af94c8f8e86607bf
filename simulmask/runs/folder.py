"""The folder that an evaluation leaves, which SimulEval and OmniSTEval can score too."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from simulmask.declaring import takes
from simulmask.errors import InputError, first_line
from simulmask.files import read_text
from simulmask.nested import flatten
from simulmask.runs import older
from simulmask.runs.foreign_logs import ReadLog, read_foreign_log, without_accumulation
from simulmask.runs.identity import Identity
from simulmask.runs.log_doubts import check_kept_pace, check_references, check_talks_are_cut
from simulmask.runs.resumable import ResumableFolder
from simulmask.runs.run import Run
from simulmask.runs.score_files import SCORE_FILES, restore_scores, save_scores
from simulmask.runs.stored import newer_format
from simulmask.scoring.comet import Comet
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.metrics import Metric, as_metrics
from simulmask.scoring.options import ScoringOptions
from simulmask.scoring.scores import score
from simulmask.text.languages import Language
from simulmask.warning import Doubt, collected_warnings, collecting_warnings, warn

FORMAT_VERSION = 1
LOG, RECORD, SIMULEVAL = "instances.log", "run.yaml", "config.yaml"
_RECORDED: dict[str, Any] = {
    **dict.fromkeys(("format_version", "sentences"), int),
    **dict.fromkeys(("source_lang", "target_lang", "source_type", "corpus", "cache"), str),
    **dict.fromkeys(("settings.model", "settings.cache", "settings.policy._target_"), str),
    **{"config.model.name": str, "positions": str | None, "source_rate": int | float | None},
}


@dataclass(frozen=True)
class RunFolder(ResumableFolder):
    options: ScoringOptions = field(default_factory=ScoringOptions)
    other_log: Path | None = None  # one that was named itself; `path` is then for its scores
    owner = "run"
    reserved = LOG, RECORD, SIMULEVAL, *SCORE_FILES

    @property
    def log(self) -> Path:
        return self.other_log or self.path / LOG

    @classmethod
    def at(cls, name: str | Path, options: ScoringOptions | None = None) -> "RunFolder":
        """From a folder, a file of it, or a log under any name."""
        path, options = Path(name).expanduser(), options or ScoringOptions()
        if path.name not in (LOG, RECORD) and path.is_file():
            return cls(path.with_name(f"{path.name}.scores"), options.files, options, path)
        return cls(path.parent if path.name in (LOG, RECORD) else path, options.files, options)

    def record(self) -> dict[str, Any]:
        record = self._read_yaml(RECORD)
        version = record.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise newer_format(self.path)
        return older.with_catch_up(older.with_protect(record))

    @collecting_warnings()
    def load(self, target_lang: str | None = None) -> Run:
        """Score the log, and write nothing."""
        record = self.record()
        # Without settings, a record need only say what its log is scored by.
        keys = _RECORDED if "settings" in record else ("target_lang", "sentences")
        self.check_record(record, keys)
        code = record.get("target_lang") or target_lang
        target = Language.from_code(code) if code else None
        source = Language.from_code(record["source_lang"]) if "settings" in record else None
        rate = self.options.source_rate or record.get("source_rate")
        resegment = self.options.resegment or record.get("resegment")
        accept = [*self.options.accept, *record.get("accept", ())]
        for text in record.get("warnings", ()):
            warn(text)
        instances, is_speech, unit, signatures, may_accumulate = self._read_log(record, target)
        if "format_version" in record and (expected := record["sentences"]) > len(instances):
            raise InputError(
                f"{self.path} is unfinished: it holds {len(instances)} of {expected} sentences"
            )
        if takes_references := self.options.applies_to(instances, target, is_speech):
            options = replace(self.options, accept=accept)
            instances = options.referenced(instances, self.log, is_speech=is_speech)
            signatures["references"] = "|".join(path.name for path in options.files)
        if may_accumulate and (corrected := without_accumulation(instances)):
            instances = corrected
            signatures["timing"] = "CA:accumulated-in-the-log|corrected-as:omnisteval"
        self._check_doubts(instances, record, (source, target), accept, is_speech, takes_references)
        scores = score(
            instances,
            target,
            rate,
            source=source,
            is_speech=is_speech,
            is_protected=_is_protected(record),
            unit=unit,
            resegment=resegment,
            accept=accept,
        )
        scores.signatures |= signatures
        scores.warnings = collected_warnings()
        run = Run(self.path, record, scores, instances, [], takes_references)
        restore_scores(run, self.outputs)
        return run

    def _check_doubts(
        self,
        logged: Sequence[Instance],
        record: Mapping[str, Any],
        languages: tuple[Language | None, Language | None],
        accept: Collection[str],
        is_speech: bool,
        has_new_references: bool,
    ) -> None:
        """`eval` has checked its own runs. Those of an earlier release open, with warnings."""
        is_ours, options = "settings" in record, self.options
        if not is_ours or has_new_references:
            check_talks_are_cut(logged, self.log, accept, is_speech=is_speech)
        if has_new_references or older.is_unchecked(record):
            accept = list(Doubt) if is_ours and not has_new_references else accept
            check_references(logged, self.log, languages, accept, is_speech=is_speech)
        if options.resegment and not (options.fills_in or any(line.segments for line in logged)):
            warn(f"resegment has no effect: {self.log} has no talk to cut")
        check_kept_pace(logged)
        failed = [line for line in logged if line.error]
        if 0 < len(failed) < len(logged):  # else, no score
            warn(
                f"{len(failed)} sentence(s) failed and count with what they had written, "
                f"the first being index {failed[0].index}: {failed[0].error}"
            )

    def score(
        self,
        target_lang: str | None = None,
        comet: Comet | None = None,
        into: "RunFolder | None" = None,
        metrics: Sequence[Metric] = (),
    ) -> Run:
        """Score the log and write the scores, here or `into` another folder."""
        run, into = self.load(target_lang), into or self
        if (into.path / LOG).exists() and not (into.path / LOG).samefile(self.log):
            raise InputError(f"{into.path} holds another run: choose another output_dir")
        save_scores(run, into.outputs, metrics, comet)
        return run

    def check_record(self, record: Mapping[str, Any], keys: Iterable[str] = _RECORDED) -> None:
        """Of a record of ours. Another system may have a file of that name."""
        if not ("format_version" in record or RECORD in self.outputs.written()):
            return
        flat = {**record, **flatten(record)}
        for key in keys:
            if not isinstance(flat.get(key, ...), _RECORDED[key]):
                raise InputError(f"{self.path / RECORD} is damaged: it has no valid {key}")

    def _read_log(self, record: Mapping[str, Any], target: Language | None) -> ReadLog:
        if "settings" in record:
            decoding = "cache:{cache}|positions:{positions}|protect:".format(**record)
            signatures = {"decoding": decoding + ("yes" if _is_protected(record) else "no")}
            return ReadLog(
                read_instances(self.log), record["source_type"] == "speech", None, signatures
            )
        is_speech = self._read_yaml(SIMULEVAL).get("source_type") == "speech"
        return read_foreign_log(self.log, target, self.options.accept, is_speech=is_speech)

    def _obstacle(self, identity: Identity) -> str | None:
        if "settings" in (record := self.record()):
            difference = identity.difference_from(record)
            return difference and f"{self.path} was made with {difference}"
        written = self.outputs.written()
        return f"{self.path / min(written)} exists" if written else None

    def _read_yaml(self, name: str) -> dict[str, Any]:
        path = self.path / name
        try:
            content = yaml.safe_load(read_text(path)) if path.is_file() else None
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {first_line(error)}") from error
        return content if isinstance(content, dict) else {}


def _is_protected(record: Mapping[str, Any]) -> bool:
    return "settings" in record and bool(record["settings"]["protect"])


@takes(ScoringOptions, but=["fills_in"])
def load_run(
    path: str | Path, *, target_lang: str | None = None, save: bool = False, **settings: Any
) -> Run:
    """A finished run folder, or another system's SimulEval or simulstream log, with its scores.

    Args:
        metrics: more to measure: each a `Metric`, or a function of an `Output`.
        target_lang: for another system's log.
        source_rate: source words per minute, for lag in milliseconds.
        segments, references: for a log of whole talks, a MuST-C file and a line for each entry.
        resegment: how a talk's output is cut into those lines: `mwer`, the default, or `soft`.
        accept: the doubts that are meant, as `data.accept`.
        save: write the scores into the folder, as `simulmask score` does.
    """
    folder = RunFolder.at(path, ScoringOptions(**settings))
    metrics = as_metrics(folder.options.metrics)
    if save:
        return folder.score(target_lang, metrics=metrics)
    (run := folder.load(target_lang)).measure(metrics)
    return run
