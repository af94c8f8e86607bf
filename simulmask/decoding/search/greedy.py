"""Greedy search."""

from collections.abc import Sequence

from torch import Tensor

from simulmask.decoding.branch import Branch
from simulmask.decoding.search.base import OnePath


class Greedy(OnePath):
    """The search that takes the likeliest token. It is the default."""

    def choose(self, scores: Tensor, branches: Sequence[Branch]) -> list[int]:
        # numpy's is several times faster than torch's.
        values = scores.detach().numpy() if scores.is_cpu and scores.itemsize > 2 else scores
        return list(values.argmax(-1).tolist())
