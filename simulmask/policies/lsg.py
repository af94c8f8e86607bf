"""LSG: LLM-driven simultaneous generation (Guo et al., 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

from simulmask.declaring import setting
from simulmask.policies.adaptive import Adaptive
from simulmask.policies.base import Progress
from simulmask.policies.drafts import Draft, Question
from simulmask.policies.trade_off import TradeOff


@dataclass
class Lsg(Adaptive):
    """The `Adaptive` policy that writes once the model is sure, or has learnt enough by waiting.

    Args:
        alpha: it is sure if the likeliest next token has this probability.
        delta: it has learnt enough at this KL divergence, in nats, from what wait-1 would predict.

    Example:
        >>> translator.translate(["The house is very small."], policy=Lsg(0.9, 1.0))[0].delays
        [2, 2, 4, 5, 5]
    """

    alpha: float = setting(0.8, least=0, most=1)
    delta: float = setting(3.0, least=0)
    trade_off = TradeOff("delta", 0.01, 10, "log")

    def questions(self, progress: Progress) -> Sequence[Question]:
        is_overdue = self.max_lag is not None and progress.lag >= self.max_lag
        if progress.lag <= 1 or is_overdue:  # the answer could change nothing
            return ()
        return [Question(words=progress.chunks_written + 1, chunks=0)]

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        first = drafts[0][:1]
        if not (first and (now := first[0].distribution)):
            return ()
        gain = sum(now.divergence(wait_1.distribution) for wait_1 in progress.answers)
        return first if now.best(1)[0][1] >= self.alpha or gain >= self.delta else ()
