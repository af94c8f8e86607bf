"""The one rule for who sees whom."""

import torch
from torch import Tensor

from simulmask.attention.tape import Group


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
