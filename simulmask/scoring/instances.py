"""One translated sentence, as a line of SimulEval's `instances.log`."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from simulmask.corpora.corpus import Segment
from simulmask.corpora.doubts import TALK_CHARACTERS
from simulmask.errors import InputError
from simulmask.files import stream_lines
from simulmask.scoring.latency import Timeline
from simulmask.text.revisions import Revision
from simulmask.text.units import Unit

_TALK_MS = 120_000  # far above any sentence


class HeardSentence(TypedDict):
    words: list[str]
    ends_ms: list[float]
    written: int


class Recognition(TypedDict):
    """What a recogniser gave, beside the true transcript."""

    heard: str
    delays: list[float]  # per unit of that: the milliseconds of sound after which it was settled
    said: str
    segments: list[Segment] | None  # the lines of that, if it is a whole document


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
    protections: dict[str, int] | None = None  # how often each acted, if any did
    computed_tokens: int | None = None
    reencoded_tokens: int | None = None
    backtracked_tokens: int | None = None
    more_references: list[str] | None = None
    hypotheses: list[dict[str, Any]] | None = None  # text and score
    error: str | None = None
    traceback: str | None = field(default=None, compare=False)  # if a user's code raised it
    source_lang: str | None = None  # if the corpus has a language per row
    target_lang: str | None = None
    fields: dict[str, str] | None = None  # the other columns of its row
    segments: list[Segment] | None = None  # of a whole document
    revisions: list[Revision] | None = field(default=None, compare=False)  # if it showed a tail
    transcript: str | None = None  # of a recording
    # Per sentence that was heard in it: its words, when each ended, and the words written for it.
    heard: list[HeardSentence] | None = None
    recognition: Recognition | None = None  # if what was said is known
    joined_steps: int | None = None  # of sound, each heard with the one before it to catch up
    elapsed: list[float] | None = field(default=None, compare=False)  # its delays, with computing
    source_ms: list[float] | None = None  # when each source word arrived, if that was given
    # The sentence's computing time so far, at each read and at each word written.
    read_clock_ms: list[float] | None = field(default=None, compare=False)
    write_clock_ms: list[float] | None = field(default=None, compare=False)
    streams: int | None = field(default=None, compare=False)  # the most that shared its steps
    seconds: float | None = field(default=None, compare=False)  # its part of the decoding time
    line: int | None = field(default=None, compare=False)  # in the log that it was read from

    @property
    def references(self) -> list[str]:
        """Those that are there: a gap in one of several files is no reference."""
        texts = self.reference, *(self.more_references or ())
        return [text for text in texts if text and text.strip()]

    @property
    def recording(self) -> str:
        """The path in a speech log."""
        return str(next(iter(self.source), "") if isinstance(self.source, list) else self.source)

    def is_talk(self, *, is_speech: bool) -> bool:
        """True if it is far longer than any sentence."""
        if is_speech:
            return self.source_length > _TALK_MS
        return len(str(self.source or self.reference or "")) > TALK_CHARACTERS

    def to_json(self) -> str:
        record = {key: value for key, value in vars(self).items() if value is not None}
        record.pop("line", None)
        record |= {"reference": self.reference, "prediction_length": len(self.delays)}
        return json.dumps(record)  # ASCII only: other tools read it in the platform's encoding

    @classmethod
    def from_json(cls, line: str, number: int | None = None) -> "Instance":
        record = json.loads(line)
        if not isinstance(record, dict):
            raise ValueError("it is not a JSON object")
        for key, is_valid in _CHECKS.items():
            if not is_valid(record.get(key)):
                raise ValueError(f"{key!r} is {'not valid' if key in record else 'missing'}")
        known = {key: record[key] for key in cls.__dataclass_fields__ if key in record}
        return cls(**{"source": None, "reference": None, **known, "line": number})

    def trace(self, unit: Unit) -> Timeline | None:
        """None for an empty output. Without a reference, the output's length stands in."""
        if not self.delays or not self.source_length:
            return None
        reference = next(iter(self.references), "")
        # As SimulEval counts: words part at U+0020 alone, and inner spaces are characters.
        length = len(reference.strip() if unit is Unit.CHARACTER else reference.split(" "))
        return Timeline(self.delays, self.source_length, length if reference else len(self.delays))


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and value >= 0


_CHECKS = {
    "index": lambda value: isinstance(value, int),
    "prediction": lambda value: isinstance(value, str),
    "reference": lambda value: isinstance(value, str | None),
    "more_references": lambda value: all(isinstance(text, str | None) for text in value or ()),
    "source_length": _is_amount,
    "joined_steps": lambda value: value is None or _is_amount(value),
    "protections": lambda value: (
        not value or (isinstance(value, dict) and all(map(_is_amount, value.values())))
    ),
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
            instance = Instance.from_json(line, number)
        except ValueError as error:
            cause = "it is not whole JSON" if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"{path}, line {number}: {cause}") from error
        if instances.setdefault(instance.index, instance) is not instance:
            raise InputError(f"{path}, line {number}: index {instance.index} appears twice")
    return [instances[index] for index in sorted(instances)]
