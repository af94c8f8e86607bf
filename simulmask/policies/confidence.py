"""A threshold on the model's own probability."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from simulmask.declaring import setting
from simulmask.policies.adaptive import LEAST_LAG, Adaptive
from simulmask.policies.base import Progress
from simulmask.policies.drafts import Draft
from simulmask.policies.trade_off import TradeOff


@dataclass
class Confidence(Adaptive):
    """The `Adaptive` policy that writes while a chunk's probability is at least `threshold`.

    Example:
        >>> translator.translate(["The house is very small."], policy=Confidence(0.9))[0].delays
        [5, 5, 5, 5, 5]
    """

    threshold: float = setting(0.5, least=0, most=1)
    # After one word a model is often sure of a copy, and then goes on copying.
    min_lag: int = setting(2, least=LEAST_LAG, kw_only=True)
    trade_off = TradeOff("threshold", 0, 1, "linear")

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        return tuple(takewhile(lambda chunk: chunk.probability >= self.threshold, drafts[0]))
