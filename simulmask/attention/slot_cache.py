"""Keys and values, one preallocated slot per live stream."""

from collections.abc import Callable

import torch
from torch import Tensor

from simulmask.attention.packing import Packing

_LENGTH_STEP = 32


class SlotTensor:
    """A [slots, ..., capacity, width] tensor that grows when a stream outruns it.

    The first `shared` entries of slot 0 are copied into each new slot.
    """

    def __init__(self, on_growth: Callable[[], None] | None = None) -> None:
        self.data = torch.empty(0, 0, 0)
        self._on_growth = on_growth

    def write(self, packing: Packing, values: Tensor, shared: int = 0) -> None:
        """values [tokens, ..., width] go to their streams' slots."""
        self._reserve(packing.slot_count, packing.end, values.shape[1:], values, shared)
        self.data[packing.slots, ..., packing.places, :] = values

    def read(self, slots: slice | Tensor, end: int) -> Tensor:
        used = self.data[..., :end, :]
        # index_select takes a third of the time that indexing with a tensor does.
        return used[slots] if isinstance(slots, slice) else used.index_select(0, slots)

    def copy(self, sources: list[int], targets: list[int], shared: int = 0) -> None:
        entry = torch.Size([*self.data.shape[1:-2], self.data.shape[-1]])
        self._reserve(max(targets) + 1, 0, entry, self.data, shared)
        self.data[targets] = self.data[sources]

    def _reserve(self, count: int, end: int, entry: torch.Size, like: Tensor, shared: int) -> None:
        old = self.data
        slots, capacity = old.shape[0], old.shape[-2]
        if count <= slots and end <= capacity:
            return
        if self._on_growth:
            self._on_growth()
        new_slots = max(slots, 1 << (count - 1).bit_length())
        new_capacity = capacity if end <= capacity else end * 5 // 4 + _LENGTH_STEP
        # Zeros, because masking does not silence a NaN.
        self.data = like.new_zeros(new_slots, *entry[:-1], new_capacity, entry[-1])
        if slots:
            self.data[:slots, ..., :capacity, :] = old
            self.data[slots:, ..., :shared, :] = old[0, ..., :shared, :]


class SlotCache:
    """It keeps no lengths: a tape knows its own, and masks hide whatever lies beyond."""

    def __init__(self, shared: int = 0) -> None:
        self.shared = shared
        self._layers: dict[int, tuple[SlotTensor, SlotTensor]] = {}

    def write(self, layer: int, packing: Packing, keys: Tensor, values: Tensor) -> None:
        """keys, values [tokens, kv_heads, head_dim]"""
        if layer not in self._layers:
            self._layers[layer] = SlotTensor(), SlotTensor()
        for stored, new in zip(self._layers[layer], (keys, values), strict=True):
            stored.write(packing, new, self.shared)

    def copy(self, sources: list[int], targets: list[int]) -> None:
        for pair in self._layers.values():
            for stored in pair:
                stored.copy(sources, targets, self.shared)

    def read(self, layer: int, slots: slice | Tensor, end: int) -> tuple[Tensor, Tensor]:
        """-> keys, values [streams, kv_heads, end, head_dim]"""
        keys, values = self._layers[layer]
        return keys.read(slots, end), values.read(slots, end)
