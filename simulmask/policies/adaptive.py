"""What the policies that judge drafts have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from simulmask.errors import require_count
from simulmask.policies.base import Action, Draft, Policy, Progress, start_of_a_draft

_LEAST_LAG = -1000  # a target may have far more chunks than its source has words


@dataclass(kw_only=True)
class Adaptive(Policy):
    """Writes what it trusts, no sooner than wait-`min_lag` and no later than wait-`max_lag`."""

    min_lag: int = 1
    max_lag: int | None = None

    def __post_init__(self) -> None:
        require_count("min_lag", self.min_lag, least=_LEAST_LAG)
        if self.max_lag is not None:
            require_count("max_lag", self.max_lag, least=self.min_lag)

    @abstractmethod
    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        """The start of one of the drafts, which come best first."""

    def allowed(self, progress: Progress) -> int:
        """How many chunks `min_lag` lets through now."""
        return max(progress.lag - self.min_lag + 1, 0)

    def decide(self, progress: Progress) -> Action:
        return Action.WRITE if self.allowed(progress) else Action.READ

    def select(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        index, trusted = start_of_a_draft(self.trusted(progress, drafts), drafts, "trusted")
        overdue = 0 if self.max_lag is None else progress.lag - self.max_lag + 1
        return drafts[index][: min(max(trusted, overdue), self.allowed(progress))]
