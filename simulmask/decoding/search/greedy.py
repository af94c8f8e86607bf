"""Greedy search."""

from collections.abc import Sequence

from torch import Tensor

from simulmask.decoding.branch import Branch
from simulmask.decoding.search.base import OnePath


class Greedy(OnePath):
    """The search that takes the likeliest token. It is the default."""

    def choose(self, scores: Tensor, branches: Sequence[Branch]) -> list[int]:
        return scores.argmax(-1).tolist()
