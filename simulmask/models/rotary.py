"""How each layer rotates its queries, found by watching it do so."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn

from simulmask.attention.tile import LayerOptions


@dataclass(frozen=True)
class Rope:
    buffer: str  # the name of its frequencies in the model
    is_interleaved: bool  # a pair is two neighbours, not a dim of each half
    is_last: bool  # a partial one takes the last dims, not the first

    def turn(self, model: nn.Module, query: Tensor, steps: Tensor) -> Tensor:
        """query [streams, queries, heads, dim] in float32, steps [streams, queries]"""
        angles = steps[..., None, None] * model.get_buffer(self.buffer).to(query)
        width = 2 * angles.shape[-1]
        start = query.shape[-1] - width if self.is_last else 0
        before, turning, after = query.tensor_split([start, start + width], -1)
        axis = -1 if self.is_interleaved else -2
        first, second = turning.unflatten(-1, (-1, 2) if axis == -1 else (2, -1)).unbind(axis)
        cos, sin = angles.cos(), angles.sin()
        turned = torch.stack([first * cos - second * sin, second * cos + first * sin], axis)
        return torch.cat([before, turned.flatten(-2), after], -1)


Ropes = Mapping[int, Rope]  # by layer; one that is left out has none


class LoneToken:
    """Attention for a single token, which sees itself alone. It keeps what each layer asks."""

    def __init__(self) -> None:
        self.queries: dict[int, Tensor] = {}
        self.options: dict[int, LayerOptions] = {}

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerOptions) -> Tensor:
        self.queries[layer.index], self.options[layer.index] = query[None], layer
        return value.repeat_interleave(query.shape[1] // value.shape[1], 1)


def find_ropes(model: nn.Module, at_start: LoneToken, further_on: LoneToken, steps: int) -> Ropes:
    """Where a lone token stands changes its queries by the rotation, and by nothing else."""
    buffers = {name: one for name, one in model.named_buffers() if name.endswith("inv_freq")}
    layouts = list(product((False, True), repeat=2))
    candidates = [Rope(name, *layout) for name in buffers for layout in layouts]
    ropes = {}
    for layer, query in at_start.queries.items():
        turned: dict[Rope | None, Tensor] = {None: query}
        for rope in candidates:
            if 2 * buffers[rope.buffer].numel() <= query.shape[-1]:
                turned[rope] = rope.turn(model, query, torch.tensor([[steps]]))
        errors = {rope: (one - further_on.queries[layer]).norm() for rope, one in turned.items()}
        if best := min(errors, key=errors.__getitem__):
            ropes[layer] = best
    return ropes
