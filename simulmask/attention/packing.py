"""From one packed row of tokens to the rectangles that attention works on.

Every other layer of the model takes the row as it is. Attention needs a tape's queries side by
side, so spans with about as many tokens and keys are padded into a tile. Padding always repeats
one of the span's own tokens or keys, so no value of one sentence ever meets another's.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simulmask.attention.tape import NO_BLOCKS, Group, Indices


class Span(NamedTuple):
    """The tokens that one tape adds to the row, and the keys that they may attend to."""

    ids: Sequence[int]
    start: int  # the first one's place on the tape
    blocks: Indices  # where each key is kept
    groups: Sequence[Group]  # of each key


class Tile(NamedTuple):
    """A line for each span. Under padded sizes, a long span takes several."""

    counts: Tensor  # [spans] of queries that are no padding
    rows: Tensor  # [spans, queries] index into the packed row
    places: Tensor  # [spans, queries] index into the tape
    blocks: Tensor  # [spans, keys]
    groups: Tensor  # [spans, keys]; padding counts as TARGET


class Sizes(NamedTuple):
    """All that a step's tensor operations depend on, other than the values of the indices."""

    tokens: int
    wanted: int
    tiles: tuple[tuple[int, int, int], ...]  # lines, queries, keys


class Packing:
    """Views of one tensor of indices, which reaches the device in a single copy."""

    def __init__(self, sizes: Sizes, indices: Tensor) -> None:
        self.sizes, self.indices = sizes, indices
        lengths = [spans * (1 + 2 * queries + 2 * keys) for spans, queries, keys in sizes.tiles]
        per_token, self.wanted, *tiles = indices.split_with_sizes(
            [3 * sizes.tokens, sizes.wanted, *lengths]
        )
        # Per token: its id, the block for its key, and where it is among the flattened tiles.
        self.ids, self.blocks, self.cells = per_token.view(3, -1)
        self.tiles = list(map(_view_tile, sizes.tiles, tiles))

    @classmethod
    def of(
        cls,
        spans: Sequence[Span],
        device: torch.device,
        wanted: Sequence[tuple[int, int]] = (),
        padded: Sizes | None = None,
    ) -> "Packing":
        """`wanted` lists the tokens whose output is needed, as (span, place on its tape).

        `padded` are sizes that the spans fit (`padding.py`). They are for a GPU: the CPU's
        attention kernel would leave the padding's rows unset.
        """
        starts, lengths = np.array([(span.start, len(span.ids)) for span in spans]).T
        first_rows, first_cells = lengths.cumsum() - lengths, np.empty_like(lengths)
        tiles, parts, cells = [], [], 0
        layout = zip(by_keys(spans), padded.tiles, strict=True) if padded else _tight_tiles(spans)
        for members, (count, queries, keys) in layout:
            lines, table = np.array(members), _keys([spans[number] for number in members], keys)
            first_lines, skipped = np.arange(len(members)), np.zeros((1, 1), np.int64)
            if padded:
                first_lines, owners, skipped = _cut(lengths[lines], count, queries)
                lines, table = lines[owners], table[:, owners]
            first_cells[members] = cells + queries * first_lines
            cells += count * queries
            tiles.append((count, queries, keys))
            steps, ends = skipped + np.arange(queries), lengths[lines, None]
            counts, steps = (steps < ends).sum(1), np.minimum(steps, ends - 1)
            parts += [counts, first_rows[lines, None] + steps, starts[lines, None] + steps, table]
        ids = np.fromiter(chain.from_iterable(span.ids for span in spans), np.int64)
        blocks = np.zeros_like(ids)  # none for a span that attends to another's keys
        for span, row in zip(spans, first_rows, strict=True):
            own = span.blocks[span.start : span.start + len(span.ids)]
            blocks[row : row + len(own)] = own
        token_cells = np.repeat(first_cells - first_rows, lengths) + np.arange(len(ids))
        per_token = np.stack([ids, blocks, token_cells])
        owners, places = np.array(wanted, np.int64).reshape(-1, 2).T
        rows = first_rows[owners] + places - starts[owners]
        if padded:
            per_token, rows = _filled(per_token, padded.tokens), _filled(rows, padded.wanted)
        indices = np.concatenate([part.ravel() for part in (per_token, rows, *parts)])
        sizes = Sizes(per_token.shape[1], len(rows), tuple(tiles))
        return cls(sizes, torch.from_numpy(indices).to(device))

    @property
    def widest(self) -> int:
        """The most queries that a span has."""
        return max(queries for _, queries, _ in self.sizes.tiles)

    def to(self, device: torch.device) -> "Packing":
        is_there = self.indices.device == device
        return self if is_there else Packing(self.sizes, self.indices.to(device))

    def per_token(self, tiles: Sequence[Tensor]) -> Tensor:
        """From [spans, queries, ...] for each tile to [tokens, ...]."""
        flat = [tile.flatten(0, 1) for tile in tiles]
        return (flat[0] if len(flat) == 1 else torch.cat(flat)).index_select(0, self.cells)


def spans_in_a_row(
    sequences: Sequence[tuple[Sequence[int], Sequence[Group]]], shared: Sequence[int] = ()
) -> list[Span]:
    """Whole sequences of ids and groups, whose keys are the row's own.

    Each begins with so many `shared` tokens of the one before it.
    """
    spans: list[Span] = []
    row, blocks = 0, NO_BLOCKS
    for (ids, groups), start in zip(sequences, shared or repeat(0), strict=False):
        blocks = np.concatenate([blocks[:start], np.arange(row, row := row + len(ids) - start)])
        spans.append(Span(ids[start:], start, blocks, groups))
    return spans


def by_keys(spans: Sequence[Span]) -> list[list[int]]:
    """The numbers of each padded tile's spans: up to 512 keys, up to 1,024, and so on."""
    kinds = defaultdict(list)
    for number, span in enumerate(spans):
        kinds[((len(span.blocks) - 1) // 512).bit_length()].append(number)
    return [members for _, members in sorted(kinds.items())]


def _tight_tiles(spans: Sequence[Span]) -> Iterator[tuple[list[int], tuple[int, int, int]]]:
    """The numbers of each tile's spans, and its sizes.

    Spans of 1 to 4 tokens go together, then 5 to 16, and so on. Their keys may differ twofold.
    """
    kinds = defaultdict(list)
    for number, span in enumerate(spans):
        width = (max(len(span.ids) - 1, 1).bit_length() + 1) // 2
        kinds[width, ((len(span.blocks) - 1) // 128).bit_length()].append(number)
    for _, members in sorted(kinds.items()):
        queries = max(len(spans[number].ids) for number in members)
        keys = max(len(spans[number].blocks) for number in members)
        yield members, (len(members), queries, keys)


def _cut(lengths: Indices, lines: int, queries: int) -> tuple[Indices, Indices, Indices]:
    """Each span's first line; each line's span, and [lines, 1] its tokens in earlier lines.

    Spare lines go to the last span, past its end.
    """
    taken = -(-lengths // queries)
    first_lines = taken.cumsum() - taken
    owners = _filled(np.repeat(np.arange(len(lengths)), taken), lines)
    return first_lines, owners, queries * (np.arange(lines) - first_lines[owners])[:, None]


def _keys(spans: Sequence[Span], keys: int) -> Indices:
    """[2, spans, keys]: blocks and groups."""
    table = np.full((2, len(spans), keys), Group.TARGET, np.int64)
    for blocks, groups, span in zip(*table, spans, strict=True):
        count = len(span.blocks)
        blocks[:count], blocks[count:] = span.blocks, span.blocks[0]
        groups[:count] = np.frombuffer(bytes(span.groups), np.uint8)  # far faster than np.array
    return table


def _view_tile(sizes: tuple[int, int, int], indices: Tensor) -> Tile:
    spans, queries, keys = sizes
    counts, *parts = indices.split_with_sizes([spans, *[spans * queries] * 2, *[spans * keys] * 2])
    return Tile(counts, *(part.view(spans, -1) for part in parts))


def _filled(values: Indices, size: int) -> Indices:
    """Along the last axis, with the last value."""
    assert values.shape[-1] <= size, "the step does not fit its padded sizes"
    return values[..., np.arange(size).clip(max=values.shape[-1] - 1)]
