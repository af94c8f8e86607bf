"""Read-n/write-m."""

from dataclasses import dataclass

from simulmask.errors import require_count
from simulmask.policies.base import Action, Policy, Progress


@dataclass(frozen=True)
class ReadWrite(Policy):
    """The policy that reads `n` words, writes `m` chunks, and repeats.

    Example:
        >>> translator.translate(["The house is very small."], policy=ReadWrite(2, 2))[0].delays
        [2, 2, 4, 4, 5]
    """

    n: int = 3
    m: int = 3

    def __post_init__(self) -> None:
        require_count("n", self.n)
        require_count("m", self.m)

    def decide(self, progress: Progress) -> Action:
        due = self.n * (progress.chunks_written // self.m + 1)
        return Action.READ if progress.words_read < due else Action.WRITE
