"""The KV cache: who holds which blocks, and the tensors that the blocks index.

A block holds one token's keys and values, in every layer, and is written once. So forks and
prompts share blocks without any copying, and a step that fails has spoilt nothing.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from torch import Tensor

from simulmask.attention.tape import NO_BLOCKS, Indices, Tape

_LEAST_CAPACITY = 1024
_SPARE_PREFIXES = 4  # kept for the next sentence, though no tape holds them


class CacheManager:
    """Hands out blocks. One is free once no tape refers to it, so nobody has to give it back.

    Args:
        retain: is told after each count which tapes and prefixes hold blocks.
    """

    def __init__(
        self,
        budget: int | None = None,
        retain: Callable[[Sequence[Tape], Iterable[Indices]], None] = lambda *_: None,
    ) -> None:
        self.budget, self._retain = budget or np.inf, retain
        self.references = np.zeros(0, np.int64)  # per block
        self.prefixes: dict[tuple[int, ...], Indices] = {}  # the most recently used last

    @property
    def capacity(self) -> int:
        return len(self.references)

    @property
    def held(self) -> int:
        return int(np.count_nonzero(self.references))

    def recount(self, tapes: Iterable[Tape], *, spare_prefixes: int = _SPARE_PREFIXES) -> None:
        """Count the references of `tapes`, which are all that are alive."""
        tapes = list(tapes)
        holdings = [NO_BLOCKS, *self.prefixes.values(), *(tape.held for tape in tapes)]
        counts = np.bincount(np.concatenate(holdings), minlength=self.capacity)
        unused = [ids for ids, blocks in self.prefixes.items() if counts[blocks[0]] == 1]
        for ids in unused[: max(len(unused) - spare_prefixes, 0)]:
            counts[self.prefixes.pop(ids)] = 0
        if self.capacity > _LEAST_CAPACITY and not counts[self.capacity // 4 :].any():
            counts = counts[: max(2 * np.flatnonzero(counts).max(initial=0) + 2, _LEAST_CAPACITY)]
        self.references = counts
        self._retain(tapes, self.prefixes.values())

    def needs(self, tape: Tape) -> int:
        """How many blocks the tape's next step takes."""
        return tape.backlog + (tape.shared if self._lacks_prefix(tape) else 0)

    def missing_prefixes(self, tapes: Sequence[Tape]) -> list[Tape]:
        """A tape for each prefix that has to be computed first, and then given to `share`."""
        lacking = {tape.prompt.prefix: tape for tape in tapes if self._lacks_prefix(tape)}
        return [tape.prefix_alone() for tape in lacking.values()]

    def share(self, prefix: Tape) -> None:
        self.prefixes[tuple(prefix.ids)] = prefix.blocks

    def allocate(self, tapes: Sequence[Tape]) -> None:
        """Give each tape blocks for its backlog. The lowest go first, so that the top can go."""
        wanted = sum(tape.backlog for tape in tapes)
        if (needed := self.held + wanted) > self.capacity:
            capacity = max(needed, min(max(needed * 3 // 2, _LEAST_CAPACITY), self.budget))
            self.references = np.pad(self.references, (0, int(capacity) - self.capacity))
        free = np.flatnonzero(self.references == 0)[:wanted]
        self.references[free] = 1
        for tape in tapes:
            if len(tape.blocks) < tape.shared:
                ids = tape.prompt.prefix
                tape.blocks = self.prefixes[ids] = self.prefixes.pop(ids)
            own, free = free[: tape.backlog], free[tape.backlog :]
            tape.take(own)

    def _lacks_prefix(self, tape: Tape) -> bool:
        return len(tape.blocks) < tape.shared and tape.prompt.prefix not in self.prefixes


class KeyValues:
    """Per layer, keys and values [blocks, kv_heads, dim]. A block that is not held is garbage."""

    def __init__(self) -> None:
        self.capacity = 0
        self._layers: dict[int, list[Tensor]] = {}

    def resize(self, capacity: int) -> None:
        """A tensor at a time, so that memory is never needed twice over."""
        self.capacity = min(capacity, self.capacity)  # in case memory runs out halfway
        for pair in self._layers.values():
            for side, old in enumerate(pair):
                pair[side] = old.new_empty(capacity, *old.shape[1:])
                pair[side][: self.capacity] = old[: self.capacity]
        self.capacity = capacity

    def of(self, layer: int, key: Tensor, value: Tensor) -> Sequence[Tensor]:
        """A layer's whole pair, which at first is made for keys and values like these."""
        if layer not in self._layers:
            self._layers[layer] = [
                side.new_empty(self.capacity, *side.shape[1:]) for side in (key, value)
            ]
        return self._layers[layer]

    def store(
        self, blocks: Tensor | None, layer: int, key: Tensor, value: Tensor
    ) -> Sequence[Tensor]:
        """Write a row's keys and values into `blocks`, if any. Returns the layer's whole pair."""
        keys, values = self.of(layer, key, value)
        if blocks is not None:
            keys.index_copy_(0, blocks, key)
            values.index_copy_(0, blocks, value)
        return keys, values
