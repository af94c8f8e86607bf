"""A training example is the tape that decoding would leave behind.

A run's examples, and their order, follow from the seed alone. So a resumed run, and a run on any
number of processes, sees the same batches.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from math import ceil
from numbers import Integral
from random import Random

from torch.utils.data import Dataset

from simulmask.attention.tape import Group, Tape
from simulmask.config.training import TrainOptions
from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.training.methods import Method
from simulmask.training.pairs import Pair, Pairs, in_languages
from simulmask.training.schedules import Schedule


@dataclass(frozen=True)
class Example:
    ids: list[int]
    groups: list[Group]
    rows: list[int]  # the places on the tape that carry a loss
    predicted: list[int]  # for each of them, an index into the pair's target
    pair: Pair
    word_ends: Sequence[int]  # as the tape has them, for the pair's own words

    @property
    def labels(self) -> list[int]:
        target = self.pair.target_ids
        return [target[index] for index in self.predicted]

    @property
    def chunks(self) -> list[int]:
        """That of each row's label."""
        ends = list(accumulate(len(chunk.ids) for chunk in self.pair.chunks))
        return [bisect_right(ends, index) for index in self.predicted]

    @property
    def words_read(self) -> list[int]:
        """For each row."""
        tokens = list(accumulate(group is Group.SOURCE for group in self.groups))
        return [bisect_right(self.word_ends, tokens[place]) for place in self.rows]


def blank_tape(setup: Setup, pair: Pair) -> Tape:
    """With the pair's own prompt and context, as decoding would begin it."""
    return pair.context.new_tape(in_languages(setup, *pair.languages).varied(fields=pair.fields))


def replay(tape: Tape, pair: Pair, reads: Sequence[int]) -> Example:
    """Write the pair onto a blank tape, reading `reads[t]` words before chunk t.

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
    written, source_tokens = -len(pair.context.target), -pair.context.source_tokens
    for place, (group, following) in enumerate(pairwise([*tape.groups, None])):
        written += group is Group.TARGET
        source_tokens += group is Group.SOURCE
        if pair.context.target and (written < 0 or source_tokens <= 0):
            continue  # the context is given, not learnt
        if group is Group.TARGET or (group is Group.SEPARATOR and following is not group):
            rows.append(place)
            predicted.append(written)
    word_ends = tape.word_ends[tape.context_words :]
    return Example(tape.ids, tape.groups, rows, predicted, pair, word_ends)


_BATCHES_SORTED_TOGETHER = 50


@dataclass(frozen=True)
class Examples:
    pairs: Pairs
    method: Method
    schedule: Schedule
    context: int = 0  # the most earlier sentences in view

    def draw(self, index: int, seed: str) -> Example:
        earlier = Random(f"context {seed} {index}").randint(0, self.context)
        pair = self.pairs.with_context(index, earlier)
        reads = self.method.reads(pair, self.schedule, Random(f"{seed} {index}"))
        _check_reads(reads, pair, self)
        return replay(blank_tape(self.pairs.setup, pair), pair, reads)


def _check_reads(reads: Sequence[int], pair: Pair, examples: Examples) -> None:
    """Only a method of its own may stop early, as `prefix` does."""
    words, chunks = len(pair.words), len(pair.chunks)
    is_schedules = type(examples.method).reads is Method.reads
    is_sound = (
        isinstance(reads, Sequence)
        and all(isinstance(due, Integral) and due >= 0 for due in reads)
        and all(earlier <= later for earlier, later in pairwise(min(due, words) for due in reads))
        and (len(reads) == chunks or (len(reads) < chunks and not is_schedules))
    )
    if not is_sound:
        name = type(examples.schedule if is_schedules else examples.method).__name__
        raise InputError(
            f"{name}.reads must give a count of words for each of {chunks} chunks, never falling; "
            f"not {reads!r:.80}"
        )


class RunDataset(Dataset[Example]):
    """All epochs end to end. An epoch's last batch is filled up with pairs from its start.

    A run that goes on from another skips the batches of that one's `earlier_steps`.
    """

    def __init__(
        self, examples: Examples, batch_size: int, options: TrainOptions, earlier_steps: int = 0
    ) -> None:
        self._skipped = earlier_steps * batch_size
        self._examples = examples
        self._batch_size = batch_size
        self._options = options
        self.steps_per_epoch = ceil(len(examples.pairs) / batch_size)
        self.steps = options.max_steps or ceil(options.epochs * self.steps_per_epoch)
        self._order = lru_cache(1)(self._shuffle)

    def __len__(self) -> int:
        return self.steps * self._batch_size

    def __getitem__(self, position: int) -> Example:
        epoch, offset = divmod(self._skipped + position, self.steps_per_epoch * self._batch_size)
        return self._examples.draw(self._order(epoch)[offset], f"{self._options.seed} {epoch}")

    def _shuffle(self, epoch: int) -> list[int]:
        random = Random(f"{self._options.seed} {epoch}")
        pairs, size = self._examples.pairs, self._batch_size
        shuffled = random.sample(range(len(pairs)), len(pairs))
        if weights := pairs.corpus.weights:
            shuffled = _resampled(
                {index: weights[pairs.lines[index]] for index in shuffled}, random
            )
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


def _resampled(weights: Mapping[int, float], random: Random) -> list[int]:
    """As many again: each item, and each corpus, as often as its weight says, to within one."""
    items = sorted(weights, key=weights.__getitem__)
    ends = list(accumulate(map(weights.__getitem__, items)))
    offset, count = random.random(), len(items)
    points = ((step + offset) / count * ends[-1] for step in range(count))
    return random.sample(
        [items[bisect_right(ends, point, hi=count - 1)] for point in points], count
    )


def _slices(items: list[int], size: int) -> list[list[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
