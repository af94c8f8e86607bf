"""The policy that a checkpoint has learnt."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.policies.adaptive import LEAST_LAG, Adaptive
from simulmask.policies.base import DECISION_FILE, Case, FindFile, Progress
from simulmask.policies.drafts import Draft
from simulmask.policies.trade_off import TradeOff

if TYPE_CHECKING:
    from simulmask.policies.decision import Decision


@dataclass
class Learned(Adaptive):
    """The `Adaptive` policy that asks the checkpoint's own READ/WRITE decision.

    Args:
        threshold: it writes a chunk if the risk that more source would change it is at most this.
    """

    trade_off = TradeOff("threshold", 0.7, 0.005, "log")
    threshold: float = setting(0.07, least=0, most=1)
    min_lag: int = setting(LEAST_LAG, kw_only=True, least=LEAST_LAG)
    _decision: "Decision | None" = field(default=None, init=False, repr=False, compare=False)

    @property
    def decision(self) -> "Decision":
        assert self._decision is not None
        return self._decision

    def asking(self, decision: "Decision") -> "Learned":
        """A twin that asks this one, whatever the checkpoint has."""
        twin = copy(self)
        twin._decision = decision
        return twin

    def for_checkpoint(self, find: FindFile) -> "Learned":
        from simulmask.policies.decision import stored_decision  # it needs torch

        if self._decision is not None:
            return self
        if (path := find(DECISION_FILE)) is None:
            raise InputError(
                "this model has learnt no READ/WRITE decision: train it with "
                "experiment=cpu_learned, or with a decision.label"
            )
        return self.asking(stored_decision(path))

    def hidden_layer(self, layers: int) -> int:
        return self.decision.hidden_layer(layers)

    def weigh(self, cases: Sequence[Case]) -> Sequence[float | None]:
        """The risk of each one's first chunk, if it has one."""
        firsts = [(progress, drafts[0][0]) for progress, drafts in cases if drafts[0]]
        risks = iter(self.decision.risks(firsts))
        return [next(risks) if drafts[0] else None for _, drafts in cases]

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        return drafts[0][:1] if drafts[0] and progress.weighed <= self.threshold else ()
