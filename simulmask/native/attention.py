"""Attention for a few queries per stream, where torch's kernel spends its time on setting up."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from simulmask.native.compiler import Function, kernel, record

_MOST_QUERIES = 128  # per stream; past that, torch's matrix products are faster


def attention_kernel(like: Tensor, dim: int) -> Function | None:
    return kernel("attention", "ss", like, DIM=dim)


def suits(widest: int) -> bool:
    """False if torch must do a step in which a stream has so many queries."""
    return widest <= _MOST_QUERIES and not (
        torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    )


def tile_record(
    rows: Tensor, counts: Tensor, blocks: Tensor, mask: Tensor, meets_turned: Tensor | None = None
) -> bytes:
    """Of each stream's `rows` [streams, queries], the first `counts` [streams] are real.

    blocks [streams, keys]; mask float32 [streams, 1 or heads, queries, keys], added to scores;
    meets_turned [streams, keys], true for the keys that a query meets with more rotation.
    """
    sizes = *rows.shape, blocks.shape[1]
    stream, head, query = _strides(mask)
    assert (mask.shape[0], *mask.shape[2:]) == sizes  # C checks nothing
    head *= mask.shape[1] > 1
    return record(*sizes, rows, counts, blocks, meets_turned, mask, stream, head, query)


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
        if not suits(widest):
            return None
        dense = query.stride(-1) == key.stride(-1) == value.stride(-1) == 1
        if not (dense and key.shape == value.shape and query.dtype == key.dtype == value.dtype):
            return None
        function = attention_kernel(query, query.shape[-1])
        return cls(function, query, key, value, query.new_empty(query.shape)) if function else None

    def fill(
        self, rows: Tensor, counts: Tensor, blocks: Tensor, mask: Tensor, scale: float
    ) -> None:
        """The tensors are those of `tile_record`."""
        query, key, value = self.query, self.key, self.value
        (_, heads, dim), kv_heads = query.shape, key.shape[1]
        assert key.shape[2] == dim  # C checks nothing
        assert mask.shape[1] in (1, heads)
        layer = record(float(scale), heads, kv_heads) + _states(query) + record(None, 0, 0)
        layer += _states(key) + _states(value) + record(self.output)
        self.function(layer, tile_record(rows, counts, blocks, mask))


def _states(tensor: Tensor) -> bytes:
    return record(tensor, *_strides(tensor))


def _strides(tensor: Tensor) -> list[int]:
    *strides, last = tensor.stride()
    assert last == 1 or tensor.shape[-1] == 1
    return strides
