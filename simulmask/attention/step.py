"""A step's attention, and the function through which stock models reach it."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AttentionInterface

from simulmask.attention.packing import Packing
from simulmask.attention.tile import LayerOptions, TileAttention
from simulmask.native.attention import Attention

IMPLEMENTATION = "simulmask"
# Takes a layer's number and the row's keys and values; gives those that the tiles' blocks index.
Store = Callable[[int, Tensor, Tensor], Sequence[Tensor]]


class StepAttention:
    """Attention for one packed row, in every layer. Without a `store`, its keys are the row's own.

    No dataclass: distributed wrappers would copy one and cast the tensors inside.
    """

    def __init__(
        self,
        packing: Packing,
        tiles: Sequence[TileAttention],
        store: Store | None = None,
        watched_layers: Collection[int] = (),
    ) -> None:
        self.weights: dict[int, Tensor] = {}  # per watched layer: [wanted rows, keys]
        self._packing, self._tiles, self._store = packing, tiles, store
        self._watched_layers = watched_layers
        self._widest = max(queries for _, queries, _ in packing.sizes.tiles)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerOptions) -> Tensor:
        """All are [tokens, heads, dim], and so is the result."""
        if self._store:
            key, value = self._store(layer.index, key, value)
        if layer.index in self._watched_layers:
            self.weights[layer.index] = self._wanted_weights(query, key, layer)
        is_plain = not layer.dropout and all(tile.is_plain(layer) for tile in self._tiles)
        if is_plain and (native := Attention.of(query, key, value, self._widest)):
            for tile, attention in zip(self._packing.tiles, self._tiles, strict=True):
                native.fill(
                    tile.rows, tile.counts, tile.blocks, attention.mask(layer.window), layer.scale
                )
            return native.output
        key, value = key.contiguous(), value.contiguous()
        return self._packing.per_token(
            [one.attend(query, key, value, layer) for one in self._tiles]
        )

    def _wanted_weights(self, query: Tensor, key: Tensor, layer: LayerOptions) -> Tensor:
        tiles = [tile.mean_weights(query, key, layer).flatten(0, 1) for tile in self._tiles]
        width = max(tile.shape[1] for tile in tiles)
        cells = torch.cat([pad(tile, (0, width - tile.shape[1])) for tile in tiles])
        return cells[self._packing.cells[self._packing.wanted]]


def _attention_function(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float,
    step_attention: StepAttention,
    source_attention: StepAttention | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_unused: Any,
) -> tuple[Tensor, None]:
    """transformers' attention signature: [batch, heads, length, dim] in, heads third out."""
    if source_attention is not None and not module.is_causal:
        step_attention = source_attention
    index: Any = module.layer_idx
    batch, _, length, _ = query.shape
    query, key, value = (states.transpose(1, 2).flatten(0, 1) for states in (query, key, value))
    layer = LayerOptions(index, scaling, sliding_window, softcap, dropout)
    return step_attention.attend(query, key, value, layer).unflatten(0, (batch, length)), None


AttentionInterface.register(IMPLEMENTATION, _attention_function)
