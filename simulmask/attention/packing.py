"""From one packed row of tokens to the rectangles that attention works on.

Every other layer of the model takes the row as it is. Attention needs a stream's queries side
by side, so runs of about the same length are padded into a tile.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor


class Run(NamedTuple):
    """The tokens that one stream adds to the row."""

    slot: int
    start: int  # the first one's place on the stream's tape
    length: int


@dataclass(frozen=True)
class Tile:
    slots: slice | Tensor  # a slice reads the cache without copying it
    rows: Tensor  # [streams, queries] index into the packed row
    places: Tensor  # [streams, queries] index into the stream's tape
    end: int  # the longest tape in the tile


class Packing:
    def __init__(self, runs: Sequence[Run], device: torch.device) -> None:
        self.device = device
        self.slot_count = max(run.slot for run in runs) + 1
        self.end = max(run.start + run.length for run in runs)
        ends = list(accumulate(run.length for run in runs))
        self._first_rows = {run.slot: end - run.length for run, end in zip(runs, ends, strict=True)}
        self.last_rows = self.tensor([end - 1 for end in ends])
        # Per packed token: where it belongs in the cache.
        self.slots = self.tensor([run.slot for run in runs for _ in range(run.length)])
        self.places = self.tensor([run.start + i for run in runs for i in range(run.length)])

        by_width = defaultdict(list)
        for run in runs:
            by_width[_width_class(run.length)].append(run)
        self.tiles: list[Tile] = []
        first_cells: dict[int, int] = {}
        cells = 0
        for members in by_width.values():
            tile, slots = self._tile(members)
            self.tiles.append(tile)
            width = tile.rows.shape[1]
            first_cells |= {run.slot: cells + slots.index(run.slot) * width for run in members}
            cells += tile.rows.numel()
        # Per packed token: where it is found among the flattened tiles.
        self.cells = self.tensor(
            [first_cells[run.slot] + i for run in runs for i in range(run.length)]
        )

    def tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def _tile(self, runs: list[Run]) -> tuple[Tile, list[int]]:
        by_slot = {run.slot: run for run in runs}
        slots = sorted(by_slot)
        span = range(slots[0], slots[-1] + 1)
        # For short runs, reading past some idle slots is cheaper than copying the busy ones.
        idle_allowed = len(slots) if _width_class(runs[0].length) == 1 else 0
        is_dense = len(span) - len(slots) <= idle_allowed
        if is_dense:
            slots = list(span)
        members = [by_slot.get(slot, Run(slot, 0, 1)) for slot in slots]
        first_rows = self.tensor([self._first_rows.get(slot, 0) for slot in slots])
        starts = self.tensor([run.start for run in members])
        lengths = self.tensor([run.length for run in members])
        # Padding repeats a run's last token.
        steps = torch.arange(max(run.length for run in runs), device=self.device)
        steps = torch.minimum(steps, lengths[:, None] - 1)
        tile = Tile(
            slots=slice(span.start, span.stop) if is_dense else self.tensor(slots),
            rows=first_rows[:, None] + steps,
            places=starts[:, None] + steps,
            end=max(run.start + run.length for run in runs),
        )
        return tile, slots


def _width_class(length: int) -> int:
    """Runs of 1 to 4 tokens go together, then 5 to 16, 17 to 64, and so on."""
    return (max(length - 1, 1).bit_length() + 1) // 2
