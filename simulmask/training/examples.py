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
from typing import TypeVar

from torch.utils.data import Dataset

from simulmask.attention.tape import Group, Tape
from simulmask.config.training import TrainOptions
from simulmask.decoding.context import Turn, tape_after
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
    opening: int  # the place at which the pair begins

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
        tokens = list(accumulate(group is Group.SOURCE for group in self.groups[self.opening :]))
        return [bisect_right(self.word_ends, tokens[place - self.opening]) for place in self.rows]


def blank_tape(setup: Setup, pair: Pair) -> Tape:
    """With the pair's own prompt and context, as decoding would begin it."""
    return tape_after(pair.context, in_languages(setup, *pair.languages).varied(fields=pair.fields))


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
    own, joined = tape.groups[tape.opening :], [0, *tape.word_ends][tape.context_words]
    written, source_tokens = tape.written - own.count(Group.TARGET), -joined
    for place, (group, following) in enumerate(pairwise([*own, None]), tape.opening):
        written += group is Group.TARGET
        source_tokens += group is Group.SOURCE
        if joined and (written < 0 or source_tokens <= 0):
            continue  # these belong to the sentences before it
        if group is Group.TARGET or (group is Group.SEPARATOR and following is not group):
            rows.append(place)
            predicted.append(written)
    word_ends = tape.word_ends[tape.context_words :]
    return Example(tape.ids, tape.groups, rows, predicted, pair, word_ends, tape.opening)


_BATCHES_SORTED_TOGETHER = 50
T = TypeVar("T")


@dataclass(frozen=True)
class Examples:
    pairs: Pairs
    method: Method
    schedule: Schedule
    context: int = 0  # the most earlier sentences in view

    def draw(self, index: int, seed: str, earlier: int = 0) -> Example:
        """After so many pairs, which stand on its tape as in their own examples with this seed."""
        turns: Sequence[Turn] = ()
        for own in range(index - earlier, index + 1):
            pair = self.pairs.after(turns, own)
            reads = self.method.reads(pair, self.schedule, Random(f"{seed} {own}"))
            _check_reads(reads, pair, self)
            if own < index and len(reads) < len(pair.chunks):  # it has to be finished
                reads = [len(pair.words)] * len(pair.chunks)
            example = replay(tape := blank_tape(self.pairs.setup, pair), pair, reads)
            text = "".join(chunk.text for chunk in pair.chunks).strip()
            turns = *pair.context, Turn.of(tape, pair.words, text)
        return example

    def passages(self, random: Random) -> list[range]:
        """The pairs, in runs that share a tape. A document's first is of any length."""
        if not self.context:
            return [range(index, index + 1) for index in range(len(self.pairs))]
        starts, room = [], 0
        for index in range(len(self.pairs)):
            if not ((goes_on := self.pairs.goes_on(index)) and room):
                starts.append(index)
                room = 1 + (self.context if goes_on else random.randint(0, self.context))
            room -= 1
        return [range(*ends) for ends in pairwise([*starts, len(self.pairs)])]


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
        index, earlier = self._order(epoch)[offset]
        return self._examples.draw(index, f"{self._options.seed} {epoch}", earlier)

    def _shuffle(self, epoch: int) -> list[tuple[int, int]]:
        """Each pair, and how many before it are in its passage."""
        random = Random(f"{self._options.seed} {epoch}")
        pairs, size = self._examples.pairs, self._batch_size
        passages = self._examples.passages(random)
        shuffled = random.sample(range(len(passages)), len(passages))
        if weights := pairs.corpus.weights:
            shuffled = _resampled(
                {number: weights[pairs.lines[passages[number][0]]] for number in shuffled}, random
            )
        drawn = [(index, at) for number in shuffled for at, index in enumerate(passages[number])]
        order = [drawn[i % len(drawn)] for i in range(self.steps_per_epoch * size)]
        if self._examples.context or not self._options.group_by_length:
            return order
        batches = [
            batch
            for pool in _slices(order, size * _BATCHES_SORTED_TOGETHER)
            for batch in _slices(sorted(pool, key=lambda item: pairs.lengths[item[0]]), size)
        ]
        random.shuffle(batches)
        return [item for batch in batches for item in batch]


def _resampled(weights: Mapping[int, float], random: Random) -> list[int]:
    """As many again: each item, and each corpus, as often as its weight says, to within one."""
    items = sorted(weights, key=weights.__getitem__)
    ends = list(accumulate(map(weights.__getitem__, items)))
    offset, count = random.random(), len(items)
    points = ((step + offset) / count * ends[-1] for step in range(count))
    return random.sample(
        [items[bisect_right(ends, point, hi=count - 1)] for point in points], count
    )


def _slices(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
