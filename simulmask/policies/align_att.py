"""AlignAtt."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.policies.adaptive import Adaptive
from simulmask.policies.base import Progress
from simulmask.policies.drafts import Draft
from simulmask.policies.trade_off import TradeOff


@dataclass
class AlignAtt(Adaptive):
    """The `Adaptive` policy that stops writing when attention rests on the newest source.

    Args:
        words: how many source words count as the newest.
        layer: whose attention, from 0; None is two thirds of the way up.

    Example:
        >>> translator.translate(["The house is very small."], policy=AlignAtt(2))[0].delays
        [4, 4, 5, 5, 5]
    """

    words: int = setting(1, least=1)
    layer: int | None = setting(None, least=0)
    trade_off = TradeOff("words", 1, 16)

    def attention_layer(self, layers: int) -> int:
        if self.layer is None:
            return (2 * layers - 1) // 3
        if self.layer >= layers:
            raise InputError(f"policy.layer must be below this model's {layers} layers")
        return self.layer

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        newest = progress.words_read - self.words
        return tuple(takewhile(lambda chunk: (chunk.attended_word or 0) < newest, drafts[0]))
