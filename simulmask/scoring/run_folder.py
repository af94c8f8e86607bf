"""The folder that an evaluation leaves, which SimulEval and OmniSTEval can score too."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import Any

import yaml

from simulmask.data.files import read_text, write_json, write_whole
from simulmask.data.settings import digest
from simulmask.errors import InputError, first_line
from simulmask.scoring.comet import Comet
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.scores import Scores, score
from simulmask.scoring.statistics import Statistic
from simulmask.text.languages import Language
from simulmask.text.units import Unit, clean, count_units

FORMAT_VERSION = 1
LOG, RECORD, SIMULEVAL = "instances.log", "run.yaml", "config.yaml"
SCORES, TABLE, SENTENCES, COMET = "scores.json", "scores.tsv", "sentences.tsv", "comet.json"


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
        if code is None and _counts_characters(instances):
            raise InputError(f"{self.path / LOG} has a delay per character: set target_lang")
        is_speech = self._read_yaml(SIMULEVAL).get("source_type") == "speech"
        target = Language.from_code(code) if code else None
        rate = source_rate or record.get("source_rate")
        scores = score(instances, target, rate, is_speech=is_speech)
        run = Run(self.path, record, scores.lines, scores, instances)
        self._add_stored_comet(run)
        return run

    def score(
        self,
        target_lang: str | None = None,
        source_rate: float | None = None,
        comet: Comet | None = None,
    ) -> Run:
        """Score the log and write the scores. Another system's own table is left alone."""
        run = self.load(target_lang, source_rate)
        self._write_scores(run)
        if comet and comet.model and run.scores.signatures.get("COMET") != f"model:{comet.model}":
            stored = {"model": comet.model, "outputs": _outputs_digest(run)}
            write_json(self.path / COMET, stored | {"scores": comet.sentence_scores(run.instances)})
            self._add_stored_comet(run)
            self._write_scores(run)
        return run

    def write_record(self, record: Mapping[str, Any]) -> None:
        self._write_yaml(RECORD, {"format_version": FORMAT_VERSION, **record})
        source_type = record.get("source_type", "text")
        self._write_yaml(SIMULEVAL, {"source_type": source_type, "target_type": "text"})

    def _add_stored_comet(self, run: Run) -> None:
        if (self.path / COMET).exists():
            stored = json.loads(read_text(self.path / COMET))
            if stored["outputs"] == _outputs_digest(run):
                run.scores.add("COMET", Statistic.mean_of(stored["scores"]))
                run.scores.signatures["COMET"] = f"model:{stored['model']}"

    def _write_scores(self, run: Run) -> None:
        scores = run.scores
        columns = scores.per_sentence()
        rows = zip((one.index for one in run.instances), *columns.values(), strict=True)
        write_whole(self.path / SENTENCES, map(_tsv_line, [["index", *columns], *rows]))
        if run.record:
            table: list[list[Any]] = [list(scores.metrics), list(scores.metrics.values())]
            write_whole(self.path / TABLE, map(_tsv_line, table))
        write_json(self.path / SCORES, scores.to_dict())

    def _read_yaml(self, name: str) -> dict[str, Any]:
        path = self.path / name
        try:
            content = yaml.safe_load(read_text(path)) if path.is_file() else None
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {first_line(error)}") from error
        return content if isinstance(content, dict) else {}

    def _write_yaml(self, name: str, content: Mapping[str, Any]) -> None:
        write_whole(
            self.path / name, [yaml.safe_dump(content, sort_keys=False, allow_unicode=True)]
        )


def _tsv_line(cells: Sequence[Any]) -> str:
    def shown(cell: Any) -> str:
        if isinstance(cell, float):
            return "" if isnan(cell) else f"{cell:.3f}"
        return "" if cell is None else str(cell)

    return "\t".join(map(shown, cells)) + "\n"


def _outputs_digest(run: Run) -> str:
    return digest([run.test_set, *(one.prediction for one in run.instances)])


def _counts_characters(instances: Sequence[Instance]) -> bool:
    def fits(unit: Unit) -> bool:
        return all(len(one.delays) == count_units(one.prediction, unit) for one in instances)

    return fits(Unit.CHARACTER) and not fits(Unit.WORD)
