"""What the policies that judge drafts have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from simulmask.declaring import Checked, check, setting
from simulmask.policies.base import Action, Policy, Progress, start_of_a_draft
from simulmask.policies.drafts import Draft

LEAST_LAG = -1000  # a target may have far more chunks than its source has words


@dataclass(kw_only=True)
class Adaptive(Checked, Policy):
    """The base of policies that judge the model's drafts. A subclass defines `trusted`.

    Args:
        min_lag, max_lag: it writes no sooner than wait-`min_lag`, and no later than wait-`max_lag`.

    Example:
        >>> class Short(Adaptive):
        ...     def trusted(self, progress, drafts):
        ...         return [chunk for chunk in drafts[0][:1] if len(chunk.text) < 5]
        >>> translator.translate(["The house is very small."], policy=Short())[0].delays
        [1, 5, 5, 5, 5]
    """

    min_lag: int = setting(1, least=LEAST_LAG)
    max_lag: int | None = setting()

    def __post_init__(self) -> None:
        super().__post_init__()
        check("max_lag", self.max_lag, int | None, least=self.min_lag)

    @abstractmethod
    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        """The start of one of the drafts, which come best first."""

    def allowed(self, progress: Progress) -> int:
        """How many chunks `min_lag` lets through now."""
        return max(progress.lag - self.min_lag + 1, 0)

    def decide(self, progress: Progress) -> Action:
        return Action.WRITE if self.allowed(progress) else Action.READ

    def select(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        writable = progress.writable(drafts)
        index, trusted = start_of_a_draft(self.trusted(progress, drafts), writable, "trusted")
        overdue = 0 if self.max_lag is None else progress.lag - self.max_lag + 1
        return writable[index][: min(max(trusted, overdue), self.allowed(progress))]
