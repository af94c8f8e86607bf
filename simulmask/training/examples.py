"""A training example is the tape that decoding would leave behind.

A run's examples, and their order, follow from the seed alone. So a resumed run, and a run on any
number of processes, sees the same batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import ceil
from random import Random

from torch.utils.data import Dataset

from simulmask.attention.tape import Group, Tape
from simulmask.training.methods import Method
from simulmask.training.options import TrainOptions
from simulmask.training.pairs import Pair, Pairs
from simulmask.training.schedules import Schedule


@dataclass(frozen=True)
class Example:
    ids: list[int]
    groups: list[Group]
    rows: list[int]  # the places on the tape that carry a loss
    predicted: list[int]  # for each of them, an index into `target`
    target: list[int]

    @property
    def labels(self) -> list[int]:
        return [self.target[index] for index in self.predicted]


def replay(tape: Tape, pair: Pair, reads: Sequence[int]) -> Example:
    """Write the pair onto a fresh tape, reading `reads[t]` words before chunk t.

    The end token is predicted from the whole source. With fewer `reads` than chunks the example
    stops early, at the token that would open the next chunk.
    """
    read = 0
    for due, chunk in zip(reads, pair.chunks, strict=False):
        for word in pair.words[read:due]:
            tape.read(word)
        read = due
        for token in chunk.ids:
            tape.write(token)
    if len(reads) == len(pair.chunks):
        for word in pair.words[read:]:
            tape.read(word)

    rows, predicted = [], []
    written = 0
    for place, (group, following) in enumerate(pairwise([*tape.groups, None])):
        written += group is Group.TARGET
        if group is Group.TARGET or (group is Group.SEPARATOR and following is not group):
            rows.append(place)
            predicted.append(written)
    return Example(tape.ids, tape.groups, rows, predicted, pair.target_ids)


_BATCHES_SORTED_TOGETHER = 50


@dataclass(frozen=True)
class Examples:
    pairs: Pairs
    method: Method
    schedule: Schedule

    def draw(self, index: int, seed: str) -> Example:
        pair = self.pairs[index]
        reads = self.method.reads(pair, self.schedule, Random(f"{seed} {index}"))
        return replay(self.pairs.setup.with_fields(pair.fields).plan.new_tape(), pair, reads)


class RunDataset(Dataset[Example]):
    """All epochs end to end. An epoch's last batch is filled up with pairs from its start."""

    def __init__(self, examples: Examples, batch_size: int, options: TrainOptions) -> None:
        self._examples = examples
        self._batch_size = batch_size
        self._options = options
        self.steps_per_epoch = ceil(len(examples.pairs) / batch_size)
        self.steps = options.max_steps or ceil(options.epochs * self.steps_per_epoch)
        self._order = lru_cache(1)(self._shuffle)

    def __len__(self) -> int:
        return self.steps * self._batch_size

    def __getitem__(self, position: int) -> Example:
        epoch, offset = divmod(position, self.steps_per_epoch * self._batch_size)
        return self._examples.draw(self._order(epoch)[offset], f"{self._options.seed} {epoch}")

    def _shuffle(self, epoch: int) -> list[int]:
        random = Random(f"{self._options.seed} {epoch}")
        pairs, size = self._examples.pairs, self._batch_size
        shuffled = random.sample(range(len(pairs)), len(pairs))
        order = [shuffled[i % len(pairs)] for i in range(self.steps_per_epoch * size)]
        if not self._options.group_by_length:
            return order
        batches = [
            batch
            for pool in _slices(order, size * _BATCHES_SORTED_TOGETHER)
            for batch in _slices(sorted(pool, key=pairs.lengths.__getitem__), size)
        ]
        random.shuffle(batches)
        return [index for batch in batches for index in batch]


def _slices(items: list[int], size: int) -> list[list[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
