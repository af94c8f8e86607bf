"""The folder that an evaluation leaves, which SimulEval and OmniSTEval can score too."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import Any

import yaml

from simulmask.data.files import read_text, write_json, write_whole
from simulmask.data.identity import digest
from simulmask.data.outputs import OutputFolder
from simulmask.errors import InputError, first_line
from simulmask.scoring.comet import Comet
from simulmask.scoring.foreign_logs import check_delays, delay_unit, holds_speech
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.scores import Scores, score
from simulmask.scoring.statistics import Statistic
from simulmask.text.languages import Language
from simulmask.text.units import clean

FORMAT_VERSION = 1
LOG, RECORD, SIMULEVAL = "instances.log", "run.yaml", "config.yaml"
SCORES, TABLE, SENTENCES, COMET = "scores.json", "scores.tsv", "sentences.tsv", "comet.json"
# What tells the score files of 0.1.0 from others of their names.
_MARKS = {
    SCORES: rb'(?s).*"latency_unit":.*"null_reasons":',
    SENTENCES: rb"index(\t(BLEU|chrF|chrF\+\+|AL|LAAL)){2}",
    COMET: rb'{\s*"model":.*\s*"outputs":',
}


@dataclass(frozen=True)
class Run:
    """A finished run, whoever wrote it."""

    path: Path
    record: Mapping[str, Any]  # empty for another system's
    instances: Sequence[Instance]  # as scored: a document is cut into its sentences
    scores: Scores
    logged: Sequence[Instance]

    @property
    def test_set(self) -> str:
        """The same for two runs that can be compared sentence by sentence."""
        texts = (
            f"{one.source_length:.0f} {clean(one.reference or str(one.source))}"
            for one in self.instances
        )
        return digest([self.scores.latency_unit, *texts])


@dataclass(frozen=True)
class RunFolder:
    path: Path
    inputs: Collection[Path] = ()  # of the command that writes it

    @property
    def outputs(self) -> OutputFolder:
        return OutputFolder(self.path, "run", _released_files, self.inputs)

    @classmethod
    def at(cls, name: str | Path) -> "RunFolder":
        path = Path(name).expanduser()
        return cls(path.parent if path.name == LOG else path)

    def record(self) -> dict[str, Any]:
        record = self._read_yaml(RECORD)
        if record.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer simulmask: upgrade to read it")
        return record

    def load(self, target_lang: str | None = None, source_rate: float | None = None) -> Run:
        """Score the log, and write nothing."""
        record = self.record()
        instances = read_instances(self.path / LOG)
        if (expected := record.get("sentences", 0)) > len(instances):
            raise InputError(
                f"{self.path} is unfinished: it holds {len(instances)} of {expected} sentences"
            )
        code = record.get("target_lang") or target_lang
        target = Language.from_code(code) if code else None
        is_speech, unit = self._read_yaml(SIMULEVAL).get("source_type") == "speech", None
        if "settings" in record:
            is_speech = record["source_type"] == "speech"
        else:
            is_speech = is_speech or holds_speech(instances)
            unit = delay_unit(instances, target, self.path / LOG)
            check_delays(instances, self.path / LOG, is_speech=is_speech)
        rate = source_rate or record.get("source_rate")
        scores = score(instances, target, rate, is_speech=is_speech, unit=unit)
        if "settings" in record:
            scores.signatures["decoding"] = "cache:{cache}|positions:{positions}".format(**record)
        run = Run(self.path, record, scores.lines, scores, instances)
        self._add_stored_comet(run)
        return run

    def score(
        self,
        target_lang: str | None = None,
        source_rate: float | None = None,
        comet: Comet | None = None,
        into: "RunFolder | None" = None,
    ) -> Run:
        """Score the log and write the scores, here or `into` another folder."""
        run, into = self.load(target_lang, source_rate), into or self
        if (into.path / LOG).exists() and not into.path.samefile(self.path):
            raise InputError(f"{into.path} holds another run: choose another output_dir")
        outputs, wants_comet = into.outputs, bool(comet and comet.model)
        outputs.check([SCORES, SENTENCES, *[TABLE] * bool(run.record), *[COMET] * wants_comet])
        with outputs.locked():
            into._add_stored_comet(run)
            into._write_scores(run)
            if (
                comet
                and wants_comet
                and run.scores.signatures.get("COMET") != f"model:{comet.model}"
            ):
                stored = {"model": comet.model, "outputs": _outputs_digest(run)}
                values = comet.sentence_scores(run.instances)
                with outputs.drafting() as draft:
                    write_json(draft / COMET, stored | {"scores": values})
                into._add_stored_comet(run)
                into._write_scores(run)
        return run

    def _add_stored_comet(self, run: Run) -> None:
        if COMET in self.outputs.written():
            stored = json.loads(read_text(self.path / COMET))
            if stored["outputs"] == _outputs_digest(run):
                run.scores.add("COMET", Statistic.mean_of(stored["scores"]))
                run.scores.signatures["COMET"] = f"model:{stored['model']}"

    def _write_scores(self, run: Run) -> None:
        scores = run.scores
        columns = scores.per_sentence()
        rows = zip((one.index for one in run.instances), *columns.values(), strict=True)
        with self.outputs.drafting() as draft:
            write_whole(draft / SENTENCES, map(_tsv_line, [["index", *columns], *rows]))
            write_json(draft / SCORES, scores.to_dict())
            if run.record:  # SimulEval has a table of this name
                table: list[list[Any]] = [list(scores.metrics), list(scores.metrics.values())]
                write_whole(draft / TABLE, map(_tsv_line, table))

    def _read_yaml(self, name: str) -> dict[str, Any]:
        path = self.path / name
        try:
            content = yaml.safe_load(read_text(path)) if path.is_file() else None
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {first_line(error)}") from error
        return content if isinstance(content, dict) else {}


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    for name, content in {
        RECORD: {"format_version": FORMAT_VERSION, **record},
        SIMULEVAL: {"source_type": record.get("source_type", "text"), "target_type": "text"},
    }.items():
        write_whole(folder / name, [yaml.safe_dump(content, sort_keys=False, allow_unicode=True)])


def _released_files(folder: Path) -> Iterator[str]:
    def starts(name: str, mark: bytes) -> bool:
        return (folder / name).is_file() and bool(re.match(mark, (folder / name).read_bytes()))

    if starts(RECORD, rb"(?s)format_version: .*\nsettings:"):
        yield from (LOG, RECORD, SIMULEVAL, TABLE)
    yield from (name for name, mark in _MARKS.items() if starts(name, mark))


def _tsv_line(cells: Sequence[Any]) -> str:
    def shown(cell: Any) -> str:
        if isinstance(cell, float):
            return "" if isnan(cell) else f"{cell:.3f}"
        return "" if cell is None else str(cell)

    return "\t".join(map(shown, cells)) + "\n"


def _outputs_digest(run: Run) -> str:
    return digest([run.test_set, *(one.prediction for one in run.instances)])
