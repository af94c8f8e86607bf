"""A step's layout, and the attention function through which stock models use it."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AttentionInterface

from simulmask.attention.packing import Packing
from simulmask.attention.sight import LayerOptions, Sight
from simulmask.attention.slot_cache import SlotCache
from simulmask.native.attention import Attention

IMPLEMENTATION = "simulmask"


KeyReader = Callable[[slice | Tensor, int], tuple[Tensor, Tensor]]


class Memory(Protocol):
    """Where keys and values are kept."""

    def store(self, layer: int, key: Tensor, value: Tensor) -> KeyReader:
        """Take the row's [tokens, kv_heads, dim].

        The result maps (slots, length) to keys and values [streams, kv_heads, length, dim].
        """


class CachedMemory:
    """The row's keys join the slot cache, at the places of `new`."""

    def __init__(self, cache: SlotCache, new: Packing | None) -> None:
        self._cache = cache
        self._new = new

    def store(self, layer: int, key: Tensor, value: Tensor) -> KeyReader:
        if self._new is not None:
            self._cache.write(layer, self._new, key, value)
        return partial(self._cache.read, layer)


class RowMemory:
    """Whole sequences lie in the row. All of them start with its first `shared` tokens."""

    def __init__(self, packing: Packing, shared: int = 0) -> None:
        rows = torch.arange(len(packing.slots), device=packing.device)
        self._rows = rows.new_zeros(packing.slot_count, packing.end)
        self._rows[:, :shared] = rows[:shared]
        self._rows[packing.slots, packing.places] = rows

    def store(self, layer: int, key: Tensor, value: Tensor) -> KeyReader:
        def read(slots: slice | Tensor, length: int) -> tuple[Tensor, Tensor]:
            rows = self._rows[slots, :length]
            return _take(key, rows).transpose(1, 2), _take(value, rows).transpose(1, 2)

        return read


class Probe:
    """Asks a step for the attention of each tape's last token, in some of the layers."""

    def __init__(self, layers: Collection[int]) -> None:
        self.layers = layers
        self.weights: dict[int, Tensor] = {}  # per layer: [tapes, keys], the mean over heads


class Layout:
    """No dataclass: distributed wrappers would copy one and cast the tensors inside."""

    def __init__(
        self, packing: Packing, sights: Sequence[Sight], memory: Memory, probe: Probe | None = None
    ) -> None:
        self._packing = packing
        self._tiles = list(zip(packing.tiles, sights, strict=True))
        self._widest = max(tile.width for tile in packing.shape.tiles)
        self._memory = memory
        self._probe = probe

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerOptions) -> Tensor:
        """All are [tokens, heads, dim], and so is the result."""
        read = self._memory.store(layer.index, key, value)
        if self._probe and layer.index in self._probe.layers:
            self._probe.weights[layer.index] = self._last_weights(query, read, layer)
        is_plain = not layer.dropout and all(sight.is_plain(layer) for _, sight in self._tiles)
        if is_plain and (native := Attention.of(query, self._widest)):
            for tile, sight in self._tiles:
                stored, mask = read(tile.slots, sight.key_count), sight.mask(layer.window)
                native.fill(tile.rows, tile.counts, *stored, mask, layer.scale)
            return native.output
        outputs = [
            sight.attend(_take(query, tile.rows), *read(tile.slots, sight.key_count), layer)
            for tile, sight in self._tiles
        ]
        return _take(torch.cat([output.flatten(0, 1) for output in outputs]), self._packing.cells)

    def _last_weights(self, query: Tensor, read: KeyReader, layer: LayerOptions) -> Tensor:
        width = max(sight.key_count for _, sight in self._tiles)
        tiles = []
        for tile, sight in self._tiles:
            key, _ = read(tile.slots, sight.key_count)
            weights = sight.mean_weights(_take(query, tile.rows), key, layer).flatten(0, 1)
            tiles.append(pad(weights, (0, width - sight.key_count)))
        return torch.cat(tiles)[self._packing.cells[self._packing.last_rows]]


def _take(states: Tensor, rows: Tensor) -> Tensor:
    """As `states[rows]`, but faster, and with a gradient that is deterministic on a CPU."""
    return states.index_select(0, rows.flatten()).unflatten(0, rows.shape)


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
