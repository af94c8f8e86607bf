"""Signs that a log's scores would mislead."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

from simulmask.corpora.corpus import Corpus
from simulmask.corpora.doubts import check_in_step, check_scorable, check_sides
from simulmask.scoring.instances import Instance
from simulmask.text.languages import Language
from simulmask.warning import Doubt, warn

_GAPS_NAMED = 5


def check_indices(logged: Sequence[Instance], log: Path, accept: Collection[str]) -> None:
    indices = [line.index for line in logged]
    if indices[0] == 1:
        warn(f"{log} starts at index 1, and is taken to count from there")
    before = indices[0] - 1 if indices[0] <= 1 else -1
    gaps = [(last + 1, this - 1) for last, this in pairwise([before, *indices]) if this > last + 1]
    if gaps:
        named = [f"{first} to {last}" if last > first else str(first) for first, last in gaps]
        named[_GAPS_NAMED:] = [f"{len(named) - _GAPS_NAMED} more gaps"] * (len(named) > _GAPS_NAMED)
        problem = f"{log}: indices {' and '.join(named)} are missing"
        Doubt.MISSING.refuse_unless(accept, problem, "finish the run")


def check_talks_are_cut(
    logged: Sequence[Instance], log: Path, accept: Collection[str], *, is_speech: bool
) -> None:
    if any(line.is_talk(is_speech=is_speech) and not line.segments for line in logged):
        problem = f"{log} holds whole talks, and scoring each as one sentence misleads"
        advice = "give data.segments and data.reference" if is_speech else "log a sentence a line"
        Doubt.WHOLE_TALKS.refuse_unless(accept, problem, advice)


def check_kept_pace(logged: Sequence[Instance]) -> None:
    if behind := [line.joined_steps for line in logged if line.joined_steps]:
        warn(
            f"these results depend on the machine's speed: it fell behind in {len(behind)} of "
            f"{len(logged)} recording(s), and heard {sum(behind)} step(s) of sound together with "
            "the one before; data.catch_up=false gives the same text and delays at any speed"
        )


def check_references(
    logged: Sequence[Instance],
    log: Path,
    languages: tuple[Language | None, Language | None],
    accept: Collection[str],
    *,
    is_speech: bool,
) -> None:
    """As `eval` checks its corpus. The predictions stand in for sources that are no text."""
    has_text = not is_speech and any(line.source for line in logged)
    corpus = Corpus(
        str(log),
        [str(line.source or "") if has_text else line.prediction or "?" for line in logged],
        [next(iter(line.references), "") for line in logged],
        rows=[line.line or 0 for line in logged],
        languages=[(line.source_lang or "", line.target_lang or "") for line in logged],
    )
    if not any(corpus.references or ()):
        return
    check_in_step(corpus, accept)
    if has_text:
        check_sides(corpus, *languages, accept)
    if not any(line.segments or line.is_talk(is_speech=is_speech) for line in logged):
        check_scorable(corpus, accept)
