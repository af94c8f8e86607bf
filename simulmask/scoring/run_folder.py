"""The folder that an evaluation leaves, which SimulEval and OmniSTEval can score too."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from simulmask.data.files import read_text, require_writable_folder
from simulmask.errors import InputError, first_line
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.scores import Scores, score
from simulmask.text.languages import Language
from simulmask.text.units import Unit, count_units

FORMAT_VERSION = 1
_LOG, _RECORD, _SIMULEVAL = "instances.log", "run.yaml", "config.yaml"
_JSON, _TSV = "scores.json", "scores.tsv"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def check_free(self, *, overwrite: bool) -> None:
        """Refuse a folder in which a run would destroy something."""
        require_writable_folder(self.path)
        for name in (_LOG, _RECORD, _SIMULEVAL, _JSON, _TSV):
            if (self.path / name).exists() and not overwrite:
                raise InputError(
                    f"{self.path / name} exists: choose another output_dir, or add overwrite=true"
                )

    def start(self, record: Mapping[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        for name in (_LOG, _JSON, _TSV):
            (self.path / name).unlink(missing_ok=True)
        self._write_yaml(_SIMULEVAL, {"source_type": "text", "target_type": "text"})
        self._write_yaml(_RECORD, {"format_version": FORMAT_VERSION, **record})

    def log(self, instances: Iterable[Instance]) -> None:
        with (self.path / _LOG).open("a", encoding="utf-8", buffering=1) as file:
            for instance in instances:
                print(instance.to_json(), file=file)

    def finish(self, decoding_seconds: float) -> Scores:
        record = self._read_yaml(_RECORD)
        self._write_yaml(_RECORD, {**record, "decoding_seconds": decoding_seconds})
        scores = self.score()
        values = ("" if value is None else f"{value:.3f}" for value in scores.metrics.values())
        rows = "\t".join(scores.metrics), "\t".join(values)
        (self.path / _TSV).write_text("\n".join(rows) + "\n", encoding="utf-8")
        return scores

    def score(self, target_lang: str | None = None) -> Scores:
        """Score the log, whoever wrote it, and write scores.json."""
        record = self._read_yaml(_RECORD)
        if record.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer simulmask: upgrade to read it")
        instances = read_instances(self.path / _LOG)
        if (expected := record.get("sentences", 0)) > len(instances):
            raise InputError(
                f"{self.path} is unfinished: it holds {len(instances)} of {expected} sentences"
            )
        code = target_lang or record.get("target_lang")
        if code is None and _counts_characters(instances):
            raise InputError(f"{self.path / _LOG} has a delay per character: set target_lang")
        target = Language.from_code(code) if code else None
        scores = score(instances, target, record.get("decoding_seconds"))
        if self._read_yaml(_SIMULEVAL).get("source_type") == "speech":
            scores.omit("ATD", "defined here for text sources only")
        text = json.dumps(scores.to_dict(), indent=2)
        (self.path / _JSON).write_text(text + "\n", encoding="utf-8")
        return scores

    def _read_yaml(self, name: str) -> dict[str, Any]:
        path = self.path / name
        try:
            content = yaml.safe_load(read_text(path)) if path.is_file() else None
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {first_line(error)}") from error
        return content if isinstance(content, dict) else {}

    def _write_yaml(self, name: str, content: Mapping[str, Any]) -> None:
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        (self.path / name).write_text(text, encoding="utf-8")


def _counts_characters(instances: Sequence[Instance]) -> bool:
    def fits(unit: Unit) -> bool:
        return all(len(one.delays) == count_units(one.prediction, unit) for one in instances)

    return fits(Unit.CHARACTER) and not fits(Unit.WORD)
