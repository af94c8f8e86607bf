"""Position schemes. None of them depends on source that has not arrived."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from simulmask.attention.visibility import is_target_side


class Positions(ABC):
    """Tensors: groups [streams, keys] in tape order; places [streams, queries] on that tape."""

    @abstractmethod
    def ids(self, groups: Tensor) -> Tensor:
        """The position id of each token: [streams, keys]."""

    def distances(self, groups: Tensor, places: Tensor) -> Tensor:
        """How far each key lies behind each query: [streams, queries, keys].

        Counted without gaps over the keys that the query sees, in the order prefix, source,
        separator, target. Sliding windows are measured in it.
        """
        target_side = is_target_side(groups)
        ranks = _ranks_within_sides(target_side)
        source_seen = (~target_side).cumsum(1).gather(1, places)
        key_ranks = ranks[:, None] + target_side[:, None] * source_seen[..., None]
        return key_ranks.gather(2, places[..., None]) - key_ranks


@dataclass(frozen=True)
class GroupPositions(Positions):
    """Prefix and source count from 0; separator and target count from `offset`."""

    offset: int

    def ids(self, groups: Tensor) -> Tensor:
        target_side = is_target_side(groups)
        return _ranks_within_sides(target_side) + target_side * self.offset


@dataclass(frozen=True)
class ArrivalPositions(Positions):
    """Tokens count in tape order. On a recomputed tape these are the stock positions."""

    def ids(self, groups: Tensor) -> Tensor:
        return torch.arange(groups.shape[1], device=groups.device).expand_as(groups)

    def distances(self, groups: Tensor, places: Tensor) -> Tensor:
        return places[..., None] - self.ids(groups)[:, None]


def _ranks_within_sides(target_side: Tensor) -> Tensor:
    return torch.where(target_side, target_side.cumsum(1), (~target_side).cumsum(1)) - 1
