"""Read-n/write-m."""

from dataclasses import dataclass

from simulmask.errors import require_count
from simulmask.policies.base import Action, Policy, Progress


@dataclass(frozen=True)
class ReadWrite(Policy):
    """Read n words, write m chunks, and repeat."""

    n: int = 3
    m: int = 3

    def __post_init__(self) -> None:
        require_count("n", self.n)
        require_count("m", self.m)

    def decide(self, progress: Progress) -> Action:
        due = self.n * (progress.chunks_written // self.m + 1)
        return Action.READ if progress.words_read < due else Action.WRITE
