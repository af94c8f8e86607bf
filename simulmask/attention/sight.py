"""Attention within one tile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import dropout, scaled_dot_product_attention


@dataclass(frozen=True)
class LayerOptions:
    """What a model's attention layer asks for."""

    index: int
    scale: float
    window: int | None = None
    softcap: float | None = None
    dropout: float = 0.0


class Sight:
    """What each query of a tile sees. Built once per step and used by every layer.

    visible [streams, queries, keys]; `distances` gives the same shape, on demand;
    `bias` turns distances into [streams, heads, queries, keys].
    """

    def __init__(
        self,
        visible: Tensor,
        distances: Callable[[], Tensor] | None = None,
        bias: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.visible = visible
        self._measure = distances
        self._bias = bias
        self._masks: dict[int | None, Tensor] = {}

    @property
    def key_count(self) -> int:
        return self.visible.shape[-1]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerOptions) -> Tensor:
        """query [streams, queries, heads, dim], key and value [streams, kv_heads, keys, dim]"""
        streams, queries, heads, dim = query.shape
        # Heads that share keys are folded into the query axis, so the keys are read once.
        query = query.transpose(1, 2).reshape(streams, key.shape[1], -1, dim)
        mask = self._mask(layer.window, query)
        if layer.softcap is None:
            output = scaled_dot_product_attention(
                query, key, value, mask, dropout_p=layer.dropout, scale=layer.scale
            )
        else:
            scores = torch.tanh(query @ key.mT * (layer.scale / layer.softcap)) * layer.softcap
            weights = (scores + mask).softmax(-1, dtype=torch.float32).to(value.dtype)
            output = dropout(weights, layer.dropout) @ value
        return output.reshape(streams, heads, queries, -1).transpose(1, 2)

    @cached_property
    def _distances(self) -> Tensor:
        assert self._measure is not None, "windows and biases need distances"
        return self._measure()

    def _mask(self, window: int | None, query: Tensor) -> Tensor:
        """Additive, for folded queries: [streams, 1 or kv_heads, folded queries, keys]."""
        if window not in self._masks:
            streams, kv_heads, folded, _ = query.shape
            visible = self.visible
            if window is not None and window < self.key_count:
                visible = visible & (self._distances < window)
            if self._bias is None:
                bias = query.new_zeros(1, folded // visible.shape[1], 1, 1)
                kv_heads = 1
            else:
                bias = self._bias(self._distances).to(query.dtype)
            mask = torch.where(visible[:, None], bias, torch.finfo(query.dtype).min)
            self._masks[window] = mask.reshape(streams, kv_heads, folded, -1).contiguous()
        return self._masks[window]
