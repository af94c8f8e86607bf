"""Who sees whom, and at what position.

Only the `alibi_unmodified` ablation depends on source yet to arrive.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from simulmask.attention.tape import Group

STOCK_SCHEME = "arrival"


def is_target_side(groups: Tensor) -> Tensor:
    return groups >= Group.SEPARATOR


def visible(groups: Tensor, places: Tensor, *, source_sees_target: bool = False) -> Tensor:
    """A token sees what arrived before it, but source never sees separator or target.

    groups [streams, keys] in tape order, places [streams, queries] -> [streams, queries, keys]
    """
    arrived = torch.arange(groups.shape[1], device=groups.device) <= places[..., None]
    if source_sees_target:
        return arrived
    target_side = is_target_side(groups)
    return arrived & (target_side.gather(1, places)[..., None] | ~target_side[:, None])


class Positions:
    """Tensors: groups [streams, keys] in tape order; places [streams, queries] on that tape."""

    def ids(self, groups: Tensor) -> Tensor:
        """The position id of each token, [streams, keys]. Each side counts on its own."""
        target_side = is_target_side(groups)
        return torch.where(target_side, target_side.cumsum(1), (~target_side).cumsum(1)) - 1

    def distances(self, groups: Tensor, places: Tensor) -> Tensor:
        """How far each key lies behind each query: [streams, queries, keys].

        Counted without gaps over the keys that the query sees, in the order prefix, source,
        separator, target. ALiBi and sliding windows are measured in it.
        """
        gap = self._source_counted(groups, places)[..., None]
        ranks = Positions.ids(self, groups)[:, None] + is_target_side(groups)[:, None] * gap
        return ranks.gather(2, places[..., None]) - ranks

    def rotation(self, groups: Tensor, places: Tensor) -> Tensor | None:
        """Further RoPE steps for each query when it scores prefix and source keys."""
        return None

    def in_training(self) -> "Positions":
        return self

    def _source_counted(self, groups: Tensor, places: Tensor) -> Tensor:
        return (~is_target_side(groups)).cumsum(1).gather(1, places)


@dataclass(frozen=True)
class GroupPositions(Positions):
    """Prefix and source count from 0; separator and target count from `offset`."""

    offset: int

    def ids(self, groups: Tensor) -> Tensor:
        return super().ids(groups) + is_target_side(groups) * self.offset


class ContiguousPositions(Positions):
    """RoPE with gap-free distances. Cached keys stay as they are; the query is turned instead."""

    def rotation(self, groups: Tensor, places: Tensor) -> Tensor:
        return self._source_counted(groups, places) * is_target_side(groups).gather(1, places)


class AlibiPositions(Positions):
    """The SimulMask paper's modified ALiBi: the bias follows the gap-free distances."""


class UnmodifiedAlibiPositions(AlibiPositions):
    """The paper's ablation: in training, source that is masked still adds distance."""

    def in_training(self) -> Positions:
        return _WholeSourceDistances()


class _WholeSourceDistances(Positions):
    def _source_counted(self, groups: Tensor, places: Tensor) -> Tensor:
        return (~is_target_side(groups)).sum(1, keepdim=True).expand_as(places)


class ArrivalPositions(Positions):
    """Tokens count in tape order. On a recomputed tape these are the stock positions."""

    def ids(self, groups: Tensor) -> Tensor:
        return torch.arange(groups.shape[1], device=groups.device).expand_as(groups)

    def distances(self, groups: Tensor, places: Tensor) -> Tensor:
        return places[..., None] - self.ids(groups)[:, None]


_WITHOUT_OFFSET = {
    "contiguous": ContiguousPositions,
    "alibi": AlibiPositions,
    "alibi_unmodified": UnmodifiedAlibiPositions,
    STOCK_SCHEME: ArrivalPositions,
}


def positions_named(scheme: str, offset: int) -> Positions:
    return GroupPositions(offset) if scheme == "group" else _WITHOUT_OFFSET[scheme]()
