"""Wait-k (Ma et al., 2019)."""

from dataclasses import dataclass

from simulmask.errors import require_count
from simulmask.policies.base import Action, Policy, Progress


@dataclass(frozen=True)
class WaitK(Policy):
    """Read k words, then write one chunk for each word read."""

    k: int = 3

    def __post_init__(self) -> None:
        require_count("k", self.k)

    def decide(self, progress: Progress) -> Action:
        lead = progress.words_read - progress.chunks_written
        return Action.READ if lead < self.k else Action.WRITE
