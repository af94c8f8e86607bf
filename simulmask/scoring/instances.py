"""One translated sentence, as a line of SimulEval's `instances.log`."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simulmask.data.corpus import Segment
from simulmask.data.files import stream_lines
from simulmask.errors import InputError
from simulmask.scoring.latency import Trace
from simulmask.text.units import Unit, clean, count_units


@dataclass(frozen=True)
class Instance:
    index: int
    source: Any  # text, or in a speech log a list that starts with the recording's path
    source_length: float
    reference: str | None
    prediction: str
    delays: list[float] = field(default_factory=list)
    capped: bool = False
    unwritable_tokens: int = 0
    computed_tokens: int | None = None
    reencoded_tokens: int | None = None
    backtracked_tokens: int | None = None
    more_references: list[str] | None = None
    hypotheses: list[dict[str, Any]] | None = None  # text and score
    error: str | None = None
    segments: list[Segment] | None = None  # of a whole document
    transcript: str | None = None  # of a recording
    elapsed: list[float] | None = field(default=None, compare=False)  # its delays, with computing
    source_ms: list[float] | None = None  # when each source word arrived, if that was given
    # The sentence's computing time so far, at each read and at each word written.
    read_clock_ms: list[float] | None = field(default=None, compare=False)
    write_clock_ms: list[float] | None = field(default=None, compare=False)
    streams: int | None = field(default=None, compare=False)  # the most that shared its steps
    seconds: float | None = field(default=None, compare=False)  # its part of the decoding time

    def to_json(self) -> str:
        record = {key: value for key, value in vars(self).items() if value is not None}
        record |= {"reference": self.reference, "prediction_length": len(self.delays)}
        return json.dumps(record)  # ASCII only: other tools read it in the platform's encoding

    @classmethod
    def from_json(cls, line: str) -> "Instance":
        record = json.loads(line)
        if not isinstance(record, dict):
            raise ValueError("it is not a JSON object")
        for key, is_valid in _CHECKS.items():
            if not is_valid(record.get(key)):
                raise ValueError(f"{key!r} is {'not valid' if key in record else 'missing'}")
        known = {key: record[key] for key in cls.__dataclass_fields__ if key in record}
        return cls(
            source=known.pop("source", None), reference=known.pop("reference", None), **known
        )

    def trace(self, unit: Unit) -> Trace | None:
        """None for an empty output. Without a reference, the output's length stands in."""
        if not self.delays or not self.source_length:
            return None
        reference = clean(self.reference or "")
        # SimulEval and OmniSTEval count a reference's inner spaces among its characters.
        length = len(reference) if unit is Unit.CHARACTER else count_units(reference, unit)
        return Trace(self.delays, self.source_length, length or len(self.delays))


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and value >= 0


_CHECKS = {
    "index": lambda value: isinstance(value, int),
    "prediction": lambda value: isinstance(value, str),
    "reference": lambda value: isinstance(value, str | None),
    "source_length": _is_amount,
    "delays": lambda value: isinstance(value, list) and all(map(_is_amount, value)),
}


def read_instances(path: Path) -> list[Instance]:
    if not (instances := parse_instances(stream_lines(path), path)):
        raise InputError(f"{path} is empty")
    return instances


def parse_instances(lines: Iterable[str], path: Path, first_line: int = 1) -> list[Instance]:
    """In the order of their indices."""
    instances: dict[int, Instance] = {}
    for number, line in enumerate(lines, start=first_line):
        if not line.strip():
            continue
        try:
            instance = Instance.from_json(line)
        except ValueError as error:
            cause = "it is not whole JSON" if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"{path}, line {number}: {cause}") from error
        if instances.setdefault(instance.index, instance) is not instance:
            raise InputError(f"{path}, line {number}: index {instance.index} appears twice")
    return [instances[index] for index in sorted(instances)]
