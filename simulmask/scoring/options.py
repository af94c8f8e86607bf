"""The options of scoring, and the references that they give to a log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simulmask.corpora.corpus import Corpus, read_lines
from simulmask.corpora.doubts import is_another_language, likeliest_language
from simulmask.corpora.options import listed
from simulmask.corpora.segment_times import SegmentTimes
from simulmask.declaring import Config, setting
from simulmask.errors import InputError
from simulmask.scoring.cutters import cutter
from simulmask.scoring.instances import Instance
from simulmask.text.languages import Language
from simulmask.warning import accepted, warn


class Scoring(Config):
    metrics: Any = setting(list, "your own, as [my_module.my_metric]", free=True)
    resegment: str | None = setting(
        None, "how a talk's output is cut into lines; null: mwer", free=True, among=("mwer", "soft")
    )
    source_rate: float | None = setting(
        None, "source words per minute, for lag in milliseconds", free=True, above=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        cutter(self.resegment)  # which may need an extra


class ScoringOptions(Scoring):
    """All that scoring needs beyond a log."""

    segments: str | None = setting()
    references: Any = setting()
    accept: Any = setting()
    fills_in: bool = setting(False, "a log that has references keeps them")

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(references=listed(self.references), accept=accepted(self.accept))
        if self.segments and not self.references:
            raise InputError("data.segments needs a data.reference, with a line for each segment")

    @property
    def files(self) -> list[Path]:
        return [Path(name).expanduser() for name in (self.segments, *self.references) if name]

    def applies_to(self, logged: list[Instance], target: Language | None, is_speech: bool) -> bool:
        if not (self.references and self.fills_in):
            return bool(self.references)
        if any(line.segments for line in logged):
            return False
        if own := [line.references[0] for line in logged if line.references]:
            if not (is_speech and self._cuts_up(logged)):
                return False
            target = target or likeliest_language(own)
        if target and is_another_language(read_lines(self.references[0]), target):
            warn(f"{self.references[0]} is not applied to this run: it is not in {target.name}")
            return False
        return True

    def referenced(self, logged: list[Instance], log: Path, *, is_speech: bool) -> list[Instance]:
        """The instances, with these references in place of their own."""
        if self.segments and is_speech:
            times = SegmentTimes.read(self.segments, self.accept)
            found = times.segments_of([line.recording for line in logged], self.references)
            return [
                replace(line, segments=own, reference=" ".join(s["references"][0] for s in own))
                for line, own in zip(logged, found, strict=True)
            ]
        if self.segments and not self.fills_in:
            raise InputError(f"data.segments gives times, but the delays of {log} count words")
        lines = Corpus(str(log), ["logged"] * len(logged))
        rows = zip(*map(lines.aligned_lines, self.references), strict=True)
        return [
            replace(line, reference=first, more_references=more or None, segments=None)
            for line, (first, *more) in zip(logged, rows, strict=True)
        ]

    def _cuts_up(self, logged: Sequence[Instance]) -> bool:
        """True if each instance is a whole recording of the segment file."""
        recordings = [line.recording for line in logged]
        if not self.segments or len(set(recordings)) < len(recordings):
            return False
        return all(map(SegmentTimes.read(self.segments).names.__contains__, recordings))
