"""Every example of a training run, in order, as a function of the seed alone.

So a resumed run, and a run on any number of processes, sees the same batches.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from random import Random

from torch.utils.data import Dataset

from simulmask.training.examples import Example, replay
from simulmask.training.methods import Method
from simulmask.training.options import TrainOptions
from simulmask.training.pairs import Pairs
from simulmask.training.schedules import Schedule

_BATCHES_SORTED_TOGETHER = 50


@dataclass(frozen=True)
class Examples:
    pairs: Pairs
    method: Method
    schedule: Schedule

    def draw(self, index: int, seed: str) -> Example:
        pair = self.pairs[index]
        reads = self.method.reads(pair, self.schedule, Random(f"{seed} {index}"))
        return replay(self.pairs.setup.plan.new_tape(), pair, reads)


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
