"""Seeded sampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

import torch
from torch import Tensor

from simulmask.declaring import Checked, setting
from simulmask.decoding.branch import Branch
from simulmask.decoding.search.base import OnePath


@dataclass(eq=False)
class Sample(Checked, OnePath):
    """The search that draws each token, by `seed`, the source read and the target so far alone.

    Example:
        >>> one, other = translator.translate(["Good night."] * 2, search=Sample(seed=7))
        >>> one.text == other.text
        True
    """

    seed: int = setting(0, least=0)

    def choose(self, scores: Tensor, branches: Sequence[Branch]) -> list[int]:
        # Gumbel noise, unlike a cumulative sum, is not thrown off by rounding in other tokens.
        noise = torch.empty_like(scores)
        generator = torch.Generator(scores.device)
        for row, branch in zip(noise, branches, strict=True):
            row.exponential_(generator=generator.manual_seed(self._key(branch)))
        gumbel = -noise.clamp(min=torch.finfo(noise.dtype).tiny).log()
        return (scores + gumbel).argmax(-1).tolist()

    def _key(self, branch: Branch) -> int:
        seed = self.seed if branch.seed is None else branch.seed
        state = seed, list(branch.words), branch.target_ids
        return int.from_bytes(blake2b(repr(state).encode(), digest_size=8).digest())
