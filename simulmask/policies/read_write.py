"""Read-n/write-m."""

from dataclasses import dataclass

from simulmask.declaring import Checked, setting
from simulmask.policies.base import Action, Policy, Progress
from simulmask.policies.trade_off import TradeOff


@dataclass(frozen=True)
class ReadWrite(Checked, Policy):
    """The policy that reads `n` words, writes `m` chunks, and repeats.

    Example:
        >>> translator.translate(["The house is very small."], policy=ReadWrite(2, 2))[0].delays
        [2, 2, 4, 4, 5]
    """

    n: int = setting(3, least=1)
    m: int = setting(3, least=1)
    trade_off = TradeOff("n", 1, 16)

    def decide(self, progress: Progress) -> Action:
        due = self.n * (progress.chunks_written // self.m + 1)
        return Action.READ if progress.words_heard < due else Action.WRITE
