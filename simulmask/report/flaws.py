"""What keeps a run from being compared with others as their equal."""

from collections.abc import Sequence
from dataclasses import dataclass

from simulmask.runs.folder import SIMULEVAL
from simulmask.runs.run import Run

_MOST_FAILED = 0.05  # of the sentences
_MOST_EMPTY = 0.5  # in another system's log, where a failure shows in no other way


@dataclass(frozen=True)
class Flaw:
    text: str
    is_grave: bool  # such a run is listed, but neither plotted nor tested


def flaw_of(run: Run, everyone: Sequence[Run]) -> Flaw | None:
    totals, logged = run.scores.totals, len(run.logged)
    if failed := totals["failed_outputs"]:
        return Flaw(f"{failed:g} of {logged} failed", failed > _MOST_FAILED * logged)
    if run.is_ours:  # which is known to be finished
        return None
    lines = run.test_lines
    longer = (other.test_lines for other in everyone if len(other.instances) > len(lines))
    if whole := next((other for other in longer if other[: len(lines)] == lines), None):
        return Flaw(f"stops after {len(lines)} of {len(whole)} sentences", True)
    if (empty := totals["empty_outputs"] or 0) > _MOST_EMPTY * len(lines):
        return Flaw(f"{empty:g} of {len(lines)} outputs are empty", True)
    if (run.path / SIMULEVAL).exists() and not any(
        (run.path / name).exists() for name in ("scores.tsv", "scores")
    ):
        return Flaw("may be unfinished: SimulEval wrote no scores", False)
    return None
