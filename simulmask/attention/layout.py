"""A step's layout, and the attention function through which stock models use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from simulmask.attention.packing import Packing, Tile
from simulmask.attention.sight import LayerOptions, Sight
from simulmask.attention.slot_cache import SlotCache

IMPLEMENTATION = "simulmask"


class Memory(Protocol):
    """Where a tile's keys and values come from."""

    def fetch(
        self, layer: int, key: Tensor, value: Tensor, tiles: Sequence[tuple[Tile, int]]
    ) -> list[tuple[Tensor, Tensor]]:
        """From this step's [tokens, kv_heads, dim] to [streams, kv_heads, keys, dim] per tile."""


@dataclass(frozen=True)
class CachedMemory:
    """The step's keys join the slot cache, at the places of `new`."""

    cache: SlotCache
    new: Packing | None

    def fetch(
        self, layer: int, key: Tensor, value: Tensor, tiles: Sequence[tuple[Tile, int]]
    ) -> list[tuple[Tensor, Tensor]]:
        if self.new is not None:
            self.cache.write(layer, self.new, key, value)
        return [self.cache.read(layer, tile.slots, key_count) for tile, key_count in tiles]


class RowMemory:
    """Whole sequences are in the row, so a tile's keys lie where its queries do."""

    def fetch(
        self, layer: int, key: Tensor, value: Tensor, tiles: Sequence[tuple[Tile, int]]
    ) -> list[tuple[Tensor, Tensor]]:
        return [
            (key[tile.rows].transpose(1, 2), value[tile.rows].transpose(1, 2)) for tile, _ in tiles
        ]


@dataclass(frozen=True)
class Layout:
    packing: Packing
    sights: Sequence[Sight]  # one per tile
    memory: Memory

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerOptions) -> Tensor:
        """All are [tokens, heads, dim], and so is the result."""
        tiles = list(zip(self.packing.tiles, self.sights, strict=True))
        memories = self.memory.fetch(
            layer.index, key, value, [(tile, sight.key_count) for tile, sight in tiles]
        )
        outputs = [
            sight.attend(query[tile.rows], keys, values, layer).flatten(0, 1)
            for (tile, sight), (keys, values) in zip(tiles, memories, strict=True)
        ]
        return torch.cat(outputs)[self.packing.cells]


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    softcap: float | None = None,
    layout: Layout | None = None,
    cross_layout: Layout | None = None,
    **_unused: Any,
) -> tuple[Tensor, None]:
    """transformers' attention signature: [batch, heads, length, dim] in, heads third out."""
    if cross_layout is not None and not module.is_causal:
        layout = cross_layout
    if layout is None:
        raise RuntimeError("simulmask drives this model's attention; use a copy for stock calls")
    index: Any = module.layer_idx
    batch, _, length, _ = query.shape
    query, key, value = (states.transpose(1, 2).flatten(0, 1) for states in (query, key, value))
    layer = LayerOptions(index, scaling, sliding_window, softcap, dropout)
    return layout.attend(query, key, value, layer).unflatten(0, (batch, length)), None


AttentionInterface.register(IMPLEMENTATION, packed_attention)
