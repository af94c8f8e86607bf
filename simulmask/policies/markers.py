"""EAST (Fu et al., 2025): the model's own markers say when to read and when to write."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from simulmask.declaring import setting
from simulmask.policies.adaptive import LEAST_LAG, Adaptive
from simulmask.policies.base import Progress
from simulmask.policies.drafts import Draft, Question, TurnQuestion
from simulmask.policies.trade_off import TradeOff


@dataclass
class Markers(Adaptive):
    """The `Adaptive` policy of a model that was trained on turns given as data.

    It reads until the model would end the source's turn, and writes until it ends its own.

    Args:
        threshold: how probable the end of the source's turn has to be.
    """

    needs_markers = True
    trade_off = TradeOff("threshold", 0.05, 0.95, "linear")
    threshold: float = setting(0.5, least=0, most=1)
    min_lag: int = setting(LEAST_LAG, kw_only=True, least=LEAST_LAG)
    _written_at: int = field(default=0, init=False, repr=False, compare=False)  # words read

    def questions(self, progress: Progress) -> Sequence[Question]:
        return () if progress.words_read == self._written_at else [TurnQuestion()]

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        is_due = all((answer.turn_ends or 0) >= self.threshold for answer in progress.answers)
        return drafts[0] if is_due else ()

    def select(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        if chosen := super().select(progress, drafts):
            self._written_at = progress.words_read
        return chosen
