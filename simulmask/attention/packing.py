"""From one packed row of tokens to the rectangles that attention works on.

Every other layer of the model takes the row as it is. Attention needs a stream's queries side
by side, so runs of about the same length are padded into a tile. Padding always repeats a real
token, which then only writes the same keys to the same place again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]
_NARROW = 4  # the most tokens in a run of the first tile
_BUCKET = 64


class Run(NamedTuple):
    """The tokens that one stream adds to the row."""

    slot: int
    start: int  # the first one's place on the stream's tape
    length: int


@dataclass(frozen=True)
class Tile:
    slots: slice | Tensor  # a slice reads the cache without copying it
    counts: Tensor  # [streams] of queries that are no padding
    rows: Tensor  # [streams, queries] index into the packed row
    places: Tensor  # [streams, queries] index into the stream's tape
    end: int  # the longest tape in the tile


class TileShape(NamedTuple):
    streams: int
    width: int
    end: int
    span: range | None  # its slots, if they are consecutive


class Shape(NamedTuple):
    """All that a step's tensor operations depend on, other than the values of the indices."""

    tokens: int
    labels: int
    runs: int
    slot_count: int
    tiles: tuple[TileShape, ...]


class Packing:
    """Views of one tensor of indices, which reaches the device in a single copy."""

    def __init__(self, shape: Shape, indices: Tensor) -> None:
        self.shape, self.indices, self.device = shape, indices, indices.device
        self.slot_count = shape.slot_count
        self.end = max(tile.end for tile in shape.tiles)
        sizes = [tile.streams * (2 + 2 * tile.width) for tile in shape.tiles]
        per_token, self.last_rows, *tiles = indices.split_with_sizes(
            [(3 + shape.labels) * shape.tokens, shape.runs, *sizes]
        )
        # Per token: where it belongs in the cache, and where it is among the flattened tiles.
        self.slots, self.places, self.cells, *self.labels = per_token.view(-1, shape.tokens)
        self.tiles = list(map(_view_tile, shape.tiles, tiles))

    @classmethod
    def of(
        cls,
        runs: Sequence[Run],
        device: torch.device,
        *labels: Sequence[int],
        bucketed: bool = False,
    ) -> "Packing":
        """`labels` hold a value per token, such as its id.

        `bucketed` pads every size, so that most steps have a shape that was met before. It is for
        a GPU: the CPU's attention kernel would leave the padding's rows unset.
        """
        shape, indices = (_BucketedPlan if bucketed else _Plan)(runs).lay_out(labels)
        return cls(shape, torch.from_numpy(indices).to(device))

    def tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)


def _view_tile(shape: TileShape, indices: Tensor) -> Tile:
    listed, counts = indices[: 2 * shape.streams].view(2, shape.streams)
    rows, places = indices[2 * shape.streams :].view(2, shape.streams, shape.width)
    slots = slice(shape.span.start, shape.span.stop) if shape.span else listed
    return Tile(slots, counts, rows, places, shape.end)


class _Plan:
    """Works out the indices on the host. `members` are the numbers of one tile's runs."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.slots, self.starts, self.lengths = np.array(runs, dtype=np.int64).T
        self.first_rows = self.lengths.cumsum() - self.lengths
        self.ends = self.starts + self.lengths
        self.slot_count = self.rounded(self.slots.max() + 1)
        # Runs of 1 to 4 tokens go together, then 5 to 16, 17 to 64, and so on.
        self.widths = _NARROW ** np.ceil(np.log2(self.lengths.clip(2)) / 2).astype(np.int64)

    def lay_out(self, labels: Sequence[Sequence[int]]) -> tuple[Shape, Indices]:
        shapes, parts, cells = [], [], 0
        first_cells = np.empty_like(self.slots)
        for width in np.unique(self.widths):
            members = np.flatnonzero(self.widths == width)
            shape = self.tile_shape(members)
            lines = (
                self.slots[members] - shape.span.start if shape.span else np.arange(len(members))
            )
            first_cells[members] = cells + lines * shape.width
            cells += shape.streams * shape.width
            shapes.append(shape)
            parts.append(self._tile(shape, members, lines))

        owners = np.repeat(np.arange(len(self.slots)), self.lengths)
        steps = np.arange(len(owners)) - self.first_rows[owners]
        columns = self.slots[owners], self.starts[owners] + steps, first_cells[owners] + steps
        per_token = self._padded(np.array([*columns, *labels], dtype=np.int64))
        last_rows = self._padded(self.first_rows + self.lengths - 1)
        return (
            Shape(per_token.shape[1], len(labels), len(last_rows), self.slot_count, tuple(shapes)),
            np.concatenate([per_token.ravel(), last_rows, *parts]),
        )

    def rounded(self, size: int) -> int:
        return int(size)

    def tile_shape(self, members: Indices) -> TileShape:
        slots = self.slots[members]
        span = range(slots.min(), slots.max() + 1)
        # For short runs, reading past some idle slots is cheaper than copying the busy ones.
        is_dense = len(span) <= len(slots) * (2 if self.widths[members[0]] == _NARROW else 1)
        return TileShape(
            len(span if is_dense else slots),
            int(self.lengths[members].max()),
            int(self.ends[members].max()),
            span if is_dense else None,
        )

    def _tile(self, shape: TileShape, members: Indices, lines: Indices) -> Indices:
        """An idle line has the row's first token look at the first key of some slot."""
        slots, first_rows, starts, counts = table = np.zeros((4, shape.streams), np.int64)
        known = self.slots, self.first_rows, self.starts, self.lengths
        table[:, lines] = [column[members] for column in known]
        steps = np.minimum(np.arange(shape.width), counts.clip(1)[:, None] - 1)
        rows, places = first_rows[:, None] + steps, starts[:, None] + steps
        return np.concatenate([slots, counts, rows.ravel(), places.ravel()])

    def _padded(self, values: Indices) -> Indices:
        size = values.shape[-1]
        return values[..., np.arange(self.rounded(size)).clip(max=size - 1)]


class _BucketedPlan(_Plan):
    def rounded(self, size: int) -> int:
        return min(1 << (int(size) - 1).bit_length(), _whole_buckets(size))

    def tile_shape(self, members: Indices) -> TileShape:
        width, end = int(self.widths[members[0]]), _whole_buckets(self.ends.max())
        if width == _NARROW:
            return TileShape(self.slot_count, width, end, range(self.slot_count))
        return TileShape(self.rounded(len(members)), width, end, None)


def _whole_buckets(size: int) -> int:
    return -(-int(size) // _BUCKET) * _BUCKET
