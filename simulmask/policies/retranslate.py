"""Retranslation with mask-k (Arivazhagan et al., 2020)."""

from dataclasses import dataclass

from simulmask.declaring import setting
from simulmask.policies.offline import Offline


@dataclass(frozen=True)
class Retranslate(Offline):
    """The policy that shows a new translation after each word, less its last `mask` tokens.

    All of that is the sentence's tail: nothing is written until the source has ended.

    Example:
        >>> done = translator.translate(["The house is very small."], policy=Retranslate(1))[0]
        >>> [one["delay"] for one in done.last_changes]
        [2, 3, 4, 5, 5]
    """

    mask: int = setting(0, least=0)

    def tail_mask(self) -> int:
        return self.mask
