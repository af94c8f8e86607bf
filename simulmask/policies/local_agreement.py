"""Local agreement."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from simulmask.declaring import setting
from simulmask.policies.adaptive import Adaptive
from simulmask.policies.base import Action, Progress
from simulmask.policies.drafts import Draft
from simulmask.policies.trade_off import TradeOff


@dataclass
class LocalAgreement(Adaptive):
    """The `Adaptive` policy that writes what the drafts after the last `n` reads agree on.

    Example:
        >>> translator.translate(["The house is very small."], policy=LocalAgreement())[0].delays
        [3, 3, 4, 5, 5]
    """

    n: int = setting(2, least=1)
    trade_off = TradeOff("n", 1, 12)
    # By words read: the latest draft, less what has been written of it.
    _recent: dict[int, Draft] = field(default_factory=dict, init=False, repr=False)

    def decide(self, progress: Progress) -> Action:
        return Action.WRITE if self.horizon(progress) else Action.READ

    def horizon(self, progress: Progress) -> int:
        """A draft is compared for n - 1 more reads, and has to cover what they will allow."""
        return self.allowed(replace(progress, words_read=progress.words_read + self.n - 1))

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        read = progress.words_read
        self._recent[read] = drafts[0]
        last = [self._recent.get(read - back, ()) for back in range(self.n)]
        agreed = []
        for chunks in zip(*last, strict=False):
            if len(set(chunks)) > 1:
                break
            agreed.append(chunks[0])
        return tuple(agreed)

    def select(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        written = super().select(progress, drafts)
        self._recent = {
            read: draft[len(written) :]
            for read, draft in self._recent.items()
            if read > progress.words_read - self.n and draft[: len(written)] == written
        }
        return written
