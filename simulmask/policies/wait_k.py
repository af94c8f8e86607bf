"""Wait-k (Ma et al., 2019)."""

from dataclasses import dataclass
from math import floor

from simulmask.declaring import Checked, setting
from simulmask.policies.base import Action, Policy, Progress
from simulmask.policies.trade_off import TradeOff


@dataclass(frozen=True)
class WaitK(Checked, Policy):
    """The policy that reads k words, then writes a chunk for each word read.

    Args:
        k: the head start, in source words.
        stride: words are read, and chunks written, so many at a time.
        catch_up: the share of chunks that need no read. Below 0, it adds reads instead.

    Example:
        >>> translator.translate(["The house is very small."], policy=WaitK(2))[0].delays
        [2, 3, 4, 5, 5]
    """

    k: int = setting(3, least=1)
    stride: int = setting(1, least=1)
    catch_up: float = setting(0.0, below=1)
    trade_off = TradeOff("k", 1, 16)

    def decide(self, progress: Progress) -> Action:
        written = progress.chunks_written // self.stride * self.stride
        saved = floor(round(self.catch_up * written, 9))  # 0.29 * 100 falls short of 29
        return Action.READ if progress.words_heard < self.k + written - saved else Action.WRITE
