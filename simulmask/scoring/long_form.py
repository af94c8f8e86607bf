"""Logs of whole talks, and the reference sentences that they are scored against."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from operator import sub
from pathlib import Path

from simulmask.data.corpus import Corpus
from simulmask.data.doubts import likeliest_language
from simulmask.data.segment_times import SegmentTimes
from simulmask.errors import InputError
from simulmask.scoring.cutters import cutter
from simulmask.scoring.instances import Instance
from simulmask.text.units import Unit

_TALK_MS = 120_000  # far above any sentence
_ROUNDING_MS = 1e-3


@dataclass(frozen=True)
class LongForm:
    """What scoring needs beyond a log: `data.segments`, `data.reference` and `resegment`."""

    segments: str | Path | None = None
    references: Sequence[str | Path] = ()
    resegment: str | None = None

    def __post_init__(self) -> None:
        cutter(self.resegment)
        if self.segments and not self.references:
            raise InputError("data.segments needs a data.reference, with a line for each segment")

    @property
    def files(self) -> list[Path]:
        return [Path(one).expanduser() for one in (self.segments, *self.references) if one]

    def referenced(self, logged: list[Instance], log: Path, *, is_speech: bool) -> list[Instance]:
        """The instances, with these references in place of their own."""
        if self.segments:
            if not is_speech:
                raise InputError(f"data.segments gives times, but the delays of {log} count words")
            times = SegmentTimes.read(self.segments)
            found = times.segments_of([one.recording for one in logged], self.references)
            return [
                replace(one, segments=own, reference=" ".join(s["references"][0] for s in own))
                for one, own in zip(logged, found, strict=True)
            ]
        if self.references:
            lines = Corpus(str(log), ["logged"] * len(logged))
            rows = zip(*map(lines.aligned_lines, self.references), strict=True)
            logged = [
                replace(one, reference=first, more_references=more or None, segments=None)
                for one, (first, *more) in zip(logged, rows, strict=True)
            ]
        if is_speech and any(one.source_length > _TALK_MS and not one.segments for one in logged):
            warnings.warn(
                f"{log} holds whole talks, and scoring each as one sentence misleads: "
                "add data.segments and data.reference",
                stacklevel=1,
            )
        return logged


def require_spaces(texts: Sequence[str], log: Path) -> None:
    """Where no language is given, words are counted."""
    if any(texts) and (language := likeliest_language(texts)).unit is Unit.CHARACTER:
        raise InputError(f"{log} seems to be in {language.name}: set target_lang")


def accumulates(talks: Sequence[Instance]) -> bool:
    """SimulEval adds all the computing since the recording's start to each word's delay."""
    spent = [list(map(sub, one.elapsed or (), one.delays)) for one in talks]
    never_falls = all(b > a - _ROUNDING_MS for own in spent for a, b in pairwise(own))
    return never_falls and any(own[-1] > own[0] + _ROUNDING_MS for own in spent if own)


def without_accumulation(talk: Instance) -> Instance:
    """As OmniSTEval: the time since the word before, added to that word's delay."""
    elapsed = talk.elapsed or []
    steps = zip(pairwise(elapsed), talk.delays, strict=False)
    own = [*elapsed[:1], *(later - earlier + delay for (earlier, later), delay in steps)]
    return replace(talk, elapsed=list(accumulate(own, max)))
