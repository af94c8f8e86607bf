"""RALCP: the relaxed agreement longest common prefix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from simulmask.declaring import setting
from simulmask.policies.adaptive import Adaptive
from simulmask.policies.base import Progress
from simulmask.policies.drafts import Draft
from simulmask.policies.trade_off import TradeOff


@dataclass
class Ralcp(Adaptive):
    """The `Adaptive` policy that writes the longest prefix on which enough beams agree.

    Args:
        share: of the beams.
        window: beams differ somewhere by nature, so they run so many chunks past what is written.

    Example:
        >>> translator.translate(["Good night."], policy=Ralcp(), search=Beam(3))[0].text
        'Gute Nacht.'
    """

    share: float = setting(0.6, above=0, most=1)
    window: int = setting(2, least=0)
    needs_beams = True
    trade_off = TradeOff("share", 0.1, 1, "linear")

    def horizon(self, progress: Progress) -> int:
        return self.allowed(progress) + self.window

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        votes = Counter(draft[:end] for draft in drafts for end in range(len(draft) + 1))
        agreed = (prefix for prefix, count in votes.items() if count / len(drafts) >= self.share)
        return max(agreed, key=lambda prefix: (len(prefix), votes[prefix]))
