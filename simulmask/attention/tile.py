"""Attention within one tile."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import dropout, scaled_dot_product_attention

from simulmask.attention.packing import Tile


@dataclass(frozen=True)
class LayerOptions:
    """What a model's attention layer asks for."""

    index: int
    scale: float
    window: int | None = None
    softcap: float | None = None
    dropout: float = 0.0
    sinks: Tensor | None = None  # [heads]: the score of a key that has no value


@dataclass(frozen=True)
class Rotation:
    """More RoPE rotation for queries, used against some of the keys only."""

    steps: Tensor  # [streams, queries]
    keys: Tensor  # [streams, keys], true where it applies
    turns: Mapping[int, Callable[[Tensor, Tensor], Tensor]]  # per layer with RoPE: query, steps


class TileAttention:
    """What each query of a tile sees. Built once per step and used by every layer.

    visible [streams, queries, keys]; `distances` gives the same shape, on demand;
    `bias` turns distances into [streams, heads, queries, keys].
    """

    def __init__(
        self,
        tile: Tile,
        visible: Tensor,
        distances: Callable[[], Tensor] | None = None,
        bias: Callable[[Tensor], Tensor] | None = None,
        rotation: Rotation | None = None,
    ) -> None:
        self.visible = visible
        self._tile = tile
        self._head_rows: dict[int, Tensor] = {}  # layers may differ in their heads
        self.rotation = rotation
        self._measure = distances
        self._bias = bias
        self._masks: dict[int | None, Tensor] = {}
        self._folded_masks: dict[tuple[object, ...], Tensor] = {}

    @property
    def key_count(self) -> int:
        return self.visible.shape[-1]

    def is_plain(self, layer: LayerOptions) -> bool:
        """True if a score is the scaled product of query and key, plus the mask."""
        is_turned = self.rotation is not None and layer.index in self.rotation.turns
        return layer.softcap is None and layer.sinks is None and not is_turned

    def mask(self, window: int | None) -> Tensor:
        """Additive, in float32: [streams, 1 or heads, queries, keys]."""
        if window not in self._masks:
            self._masks[window] = self._additive(window, torch.float32).contiguous()
        return self._masks[window]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerOptions) -> Tensor:
        """query [tokens, heads, dim], key and value [blocks, kv_heads, dim]

        -> [streams, queries, heads, dim]
        """
        query, key, value = _take(query, self._tile.rows), self._gather(key), self._gather(value)
        streams, queries, heads, _ = query.shape
        if self.is_plain(layer):
            folded = _fold(query, key)
            mask = self._folded_mask(layer.window, folded)
            output = scaled_dot_product_attention(
                folded, key, value, mask, dropout_p=layer.dropout, scale=layer.scale
            )
        else:
            output = (
                dropout(self._weights(query, key, layer).to(value.dtype), layer.dropout) @ value
            )
        return output.reshape(streams, heads, queries, -1).transpose(1, 2)

    def mean_weights(
        self, query: Tensor, key: Tensor, layer: LayerOptions, heads: list[int] | None = None
    ) -> Tensor:
        """Attention weights, averaged over some heads or all: [streams, queries, keys]."""
        query = _take(query, self._tile.rows)
        weights = self._weights(query, self._gather(key), layer)
        by_head = weights.reshape(len(query), query.shape[2], query.shape[1], -1)
        return (by_head[:, heads] if heads else by_head).mean(1)

    def _gather(self, stored: Tensor) -> Tensor:
        """-> [streams, kv_heads, keys, dim], in one copy"""
        if (count := stored.shape[1]) not in self._head_rows:
            heads = torch.arange(count, device=stored.device)[:, None]
            self._head_rows[count] = self._tile.blocks[:, None] * count + heads
        return _take(stored.flatten(0, 1), self._head_rows[count])

    def _weights(self, query: Tensor, key: Tensor, layer: LayerOptions) -> Tensor:
        """In float32: scores in 16 bits are coarse, or overflow."""
        query, key, rotation = query.float(), key.float(), self.rotation
        folded = _fold(query, key)
        with torch.autocast("cpu" if query.is_meta else query.device.type, enabled=False):
            scores = folded @ key.mT
            if rotation and (turn := rotation.turns.get(layer.index)):
                turned = _fold(turn(query, rotation.steps), key) @ key.mT
                scores = torch.where(rotation.keys[:, None, None], turned, scores)
        scores = scores * layer.scale
        if layer.softcap is not None:
            scores = torch.tanh(scores / layer.softcap) * layer.softcap
        scores = scores + self._folded_mask(layer.window, folded)
        if layer.sinks is None:
            return scores.softmax(-1)
        sinks = _fold(layer.sinks.float()[:, None].expand(*query.shape[:-1], 1), key)
        return torch.cat([scores, sinks], -1).softmax(-1)[..., :-1]

    @cached_property
    def _distances(self) -> Tensor:
        assert self._measure is not None, "windows and biases need distances"
        return self._measure()

    def _additive(self, window: int | None, dtype: torch.dtype) -> Tensor:
        visible = self.visible
        if window is not None and window < self.key_count:
            visible = visible & (self._distances < window)
        bias = self._bias(self._distances) if self._bias else visible.new_zeros(1)
        return torch.where(visible[:, None], bias.to(visible.device, dtype), -torch.inf)

    def _folded_mask(self, window: int | None, query: Tensor) -> Tensor:
        """For folded queries: [streams, 1 or kv_heads, folded queries, keys]."""
        if (kind := (window, query.dtype, query.shape)) not in self._folded_masks:
            streams, _, folded, _ = query.shape
            mask = self._additive(window, query.dtype)
            if self._bias is None:
                mask = mask.expand(-1, folded // mask.shape[2], -1, -1)
            mask = mask.reshape(streams, -1, folded, self.key_count)
            self._folded_masks[kind] = mask.contiguous()
        return self._folded_masks[kind]


def _take(states: Tensor, rows: Tensor) -> Tensor:
    """As `states[rows]`, but faster, and with a gradient that is deterministic on a CPU."""
    return states.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _fold(query: Tensor, key: Tensor) -> Tensor:
    """Heads that share keys go along the query axis, so that the keys are read once."""
    return query.transpose(1, 2).reshape(query.shape[0], key.shape[1], -1, query.shape[-1])
