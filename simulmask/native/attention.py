"""Attention for a few queries per stream, where torch's kernel spends its time on setting up."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from simulmask.native.compiler import Function, kernel

_MOST_QUERIES = 128  # per stream; past that, torch's matrix products are faster


@dataclass(frozen=True)
class Attention:
    """Fills `output` tile by tile. Both it and `query` are [tokens, heads, dim].

    `key` and `value` are [blocks, kv_heads, dim].
    """

    function: Function
    query: Tensor
    key: Tensor
    value: Tensor
    output: Tensor

    @classmethod
    def of(cls, query: Tensor, key: Tensor, value: Tensor, widest: int) -> Self | None:
        """None if torch must do it. `widest` is the most queries that a stream has."""
        if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or widest > _MOST_QUERIES:
            return None
        dense = query.stride(-1) == key.stride(-1) == value.stride(-1) == 1
        if not (dense and key.shape == value.shape and query.dtype == key.dtype == value.dtype):
            return None
        function = kernel("attention", "x" + "n" * 22, query, DIM=query.shape[-1])
        return cls(function, query, key, value, query.new_empty(query.shape)) if function else None

    def fill(
        self, rows: Tensor, counts: Tensor, blocks: Tensor, mask: Tensor, scale: float
    ) -> None:
        """Of each stream's `rows` [streams, queries], the first `counts` [streams] are real.

        blocks [streams, keys]; mask float32 [streams, 1 or heads, queries, keys], added to scores.
        """
        query, key, value = self.query, self.key, self.value
        (streams, width), length = rows.shape, blocks.shape[1]
        (_, heads, dim), kv_heads = query.shape, key.shape[1]
        mask = mask.expand(streams, heads, width, length)
        # C checks nothing.
        assert key.shape[1:] == value.shape[1:] == (kv_heads, dim)
        self.function(
            *(scale, streams, width, heads, kv_heads, length),
            *(rows.data_ptr(), counts.data_ptr(), blocks.data_ptr(), self.output.data_ptr()),
            *_strided(query),
            *_strided(key),
            *_strided(value),
            *_strided(mask),
        )


def _strided(tensor: Tensor) -> tuple[int, ...]:
    *strides, last = tensor.stride()
    assert last == 1 or tensor.shape[-1] == 1
    return tensor.data_ptr(), *strides
