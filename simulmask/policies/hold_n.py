"""Hold-n."""

from collections.abc import Sequence
from dataclasses import dataclass

from simulmask.declaring import setting
from simulmask.policies.adaptive import Adaptive
from simulmask.policies.base import Progress
from simulmask.policies.drafts import Draft
from simulmask.policies.trade_off import TradeOff


@dataclass
class HoldN(Adaptive):
    """The `Adaptive` policy that translates what it has read, and holds back `n` chunks.

    Example:
        >>> translator.translate(["The house is very small."], policy=HoldN(1))[0].delays
        [2, 3, 4, 5, 5]
    """

    n: int = setting(2, least=0)
    trade_off = TradeOff("n", 0, 15)

    def horizon(self, progress: Progress) -> int:
        return self.allowed(progress) + self.n

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        return drafts[0][: max(len(drafts[0]) - self.n, 0)]
