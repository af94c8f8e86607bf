"""The sizes that a step is padded to, so that one recording serves many steps.

A padded tile takes spans of any length, each cut into as many lines as it needs. So a step fits
all sizes that are large enough, whatever its mix of long and short spans.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from simulmask.attention.packing import Sizes, Span, by_keys
from simulmask.attention.tape import Indices

_QUERIES = 4, 8, 16, 32, 64  # in a line
_LINE_COST = 64  # in queries: each line copies its span's keys
_LEAST_TOKENS = 32  # so few cost little more than reading the weights does
_LEAST_LINES = 4
_LEAST_KEYS = 64
_KEYS_PER_TOKEN = 128  # copying so many is taken to cost as much as computing one token


class Demand:
    """What a step needs room for."""

    def __init__(self, spans: Sequence[Span], wanted: int) -> None:
        lengths, keys = np.array([(len(span.ids), len(span.blocks)) for span in spans]).T
        self._tokens, self._wanted = int(lengths.sum()), wanted
        self._tiles = [(lengths[members], int(keys[members].max())) for members in by_keys(spans)]

    def fits(self, sizes: Sizes) -> bool:
        return (
            self._tokens <= sizes.tokens
            and self._wanted <= sizes.wanted
            and len(self._tiles) == len(sizes.tiles)
            and all(
                keys <= room and _lines(lengths, queries) <= lines
                for (lengths, keys), (lines, queries, room) in zip(
                    self._tiles, sizes.tiles, strict=True
                )
            )
        )

    def sizes(self, headroom: float = 1) -> Sizes:
        """Round ones that it fits, even if it were `headroom` times as large."""
        tiles = []
        for lengths, keys in self._tiles:
            queries = min(_QUERIES, key=lambda width: _lines(lengths, width) * (width + _LINE_COST))
            lines = _rounded(_lines(lengths, queries) * headroom, _LEAST_LINES)
            tiles.append((lines, queries, ceil(keys * headroom / _LEAST_KEYS) * _LEAST_KEYS))
        tokens = _rounded(self._tokens * headroom, _LEAST_TOKENS)
        return Sizes(tokens, _rounded(self._wanted * headroom, _LEAST_TOKENS), tuple(tiles))


def cost(sizes: Sizes) -> float:
    """A rough measure of a step's work, in tokens."""
    keys = sum(lines * keys for lines, _, keys in sizes.tiles)
    return sizes.tokens + keys / _KEYS_PER_TOKEN


def _lines(lengths: Indices, queries: int) -> int:
    return int((-(-lengths // queries)).sum())


def _rounded(size: float, least: int) -> int:
    """Up, by less than a quarter."""
    step = 1 << max(ceil(size).bit_length() - 3, 0)
    return max(ceil(size / step) * step, least)
