"""Greedy search."""

from collections.abc import Sequence

from torch import Tensor

from simulmask.decoding.branch import Branch
from simulmask.decoding.search.base import OnePath


class Greedy(OnePath):
    def choose(self, scores: Tensor, branches: Sequence[Branch]) -> list[int]:
        return scores.argmax(-1).tolist()
