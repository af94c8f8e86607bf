"""Wait-k (Ma et al., 2019)."""

from dataclasses import dataclass
from math import floor

from simulmask.errors import require_count, require_number
from simulmask.policies.base import Action, Policy, Progress


@dataclass(frozen=True)
class WaitK(Policy):
    """The policy that reads k words, then writes a chunk for each word read.

    Args:
        k: the head start, in source words.
        stride: words are read, and chunks written, so many at a time.
        catch_up: the share of chunks that need no read. Below 0, it adds reads instead.

    Example:
        >>> translator.translate(["The house is very small."], policy=WaitK(2))[0].delays
        [2, 3, 4, 5, 5]
    """

    k: int = 3
    stride: int = 1
    catch_up: float = 0.0

    def __post_init__(self) -> None:
        require_count("k", self.k)
        require_count("stride", self.stride)
        require_number("catch_up", self.catch_up, below=1)

    def decide(self, progress: Progress) -> Action:
        written = progress.chunks_written // self.stride * self.stride
        saved = floor(round(self.catch_up * written, 9))  # 0.29 * 100 falls short of 29
        return Action.READ if progress.words_read < self.k + written - saved else Action.WRITE
