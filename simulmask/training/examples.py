"""A training example is the tape that decoding would leave behind.

A run's examples, and their order, follow from the seed alone. So a resumed run, and a run on any
number of processes, sees the same batches.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from simulmask.models.masked_pass import Line
from simulmask.models.setup import Setup
from simulmask.training.methods import Method
from simulmask.training.pairs import Pair, Pairs, in_languages
from simulmask.training.schedules import Schedule


@dataclass(frozen=True)
class Example(Line):
    """Its `rows` predict the target's tokens, and `opening` is where the pair begins."""

    pair: Pair
    words_read: list[int]  # for each row
    # Places that say where turns end, each with its token. They are trained whatever the loss.
    cues: Sequence[tuple[int, int]] = ()
    seed: str = ""  # for what else is drawn

    @property
    def labels(self) -> list[int]:
        return self.pair.target_ids[: len(self.rows)]

    @property
    def chunks(self) -> list[int]:
        """That of each row's label."""
        ends = list(accumulate(len(chunk.ids) for chunk in self.pair.chunks))
        return [bisect_right(ends, index) for index in range(len(self.rows))]


def blank_tape(setup: Setup, pair: Pair) -> Tape:
    """With the pair's own prompt and context, as decoding would begin it."""
    return tape_after(pair.context, in_languages(setup, *pair.languages).varied(fields=pair.fields))


def replay(tape: Tape, pair: Pair, reads: Sequence[int], *, marks_turns: bool = False) -> Example:
    """Write the pair onto a blank tape, reading `reads[t]` words before chunk t.

    A count past the source's length closes it, and the end token is predicted after that. With
    fewer `reads` than chunks the example stops early, at the token that would open the next chunk.
    """
    last = pair.all_read if len(reads) == len(pair.chunks) else max(reads, default=0)
    steps = [(due, chunk.ids) for due, chunk in zip(reads, pair.chunks, strict=False)]
    read, words_read = 0, list[int]()
    for due, ids in [*steps, (last, ())]:
        for word in pair.words[read:due]:
            tape.read(word)
        if (read := due) >= pair.all_read and not tape.is_closed:
            tape.close()
        for token in ids:
            tape.write(token)
        tape.mark_cached()  # as the steps do that choose the chunk
        words_read += [min(due, len(pair.words))] * (len(ids) or 1)
    if not tape.keeps_target:
        words_read = words_read[-1:] * len(words_read)

    rows: dict[int, int] = {}  # by target token
    cues = list(_source_cues(tape)) if marks_turns else []
    for token, place in _predicting(tape):
        if token in rows:  # a turn has ended in between
            cues.append((rows[token], pair.end_id if marks_turns else pair.target_ids[token]))
        rows[token] = place
    line = tape.ids, tape.groups, tape.sources, [*rows.values()], tape.opening
    return Example(*line, pair, words_read, cues)


def _predicting(tape: Tape) -> Iterator[tuple[int, int]]:
    """(index into the target, place) wherever decoding would choose a token of this sentence."""
    own = tape.groups[tape.opening :]
    joined = [0, *tape.word_ends][tape.context_words] if Group.SOURCE in own else 0
    written, source_tokens = tape.written - own.count(Group.TARGET), -joined
    for place, (group, following) in enumerate(pairwise([*own, None]), tape.opening):
        written += group is Group.TARGET
        source_tokens += group is Group.SOURCE
        if written < 0 or (joined and source_tokens <= 0):
            continue  # these belong to the sentences before it
        if group is Group.TARGET or (group is Group.SEPARATOR and following is not group):
            yield written, place


def _source_cues(tape: Tape) -> Iterator[tuple[int, int]]:
    """After each word comes the next, or the separator that ends the turn."""
    places = tape.source_places
    for place in (places[end - 1] for end in tape.word_ends[tape.context_words :] if end):
        if tape.groups[place + 1] is not Group.PREFIX:  # nothing foretells the end marker
            yield place, tape.ids[place + 1]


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
            reads = self._reads(pair, Random(f"{seed} {own}"))
            if own < index and len(reads) < len(pair.chunks):  # it has to be finished
                reads = pair.offline_reads
            tape = blank_tape(setup := self.pairs.setup, pair)
            example = replay(tape, pair, reads, marks_turns=setup.task.marks_turns)
            text = "".join(chunk.text for chunk in pair.chunks).strip()
            turns = *pair.context, Turn.of(tape, pair.words, text)
        return replace(example, seed=f"{seed} {index}")

    def _reads(self, pair: Pair, random: Random) -> list[int]:
        reads = self.method.reads(pair, self.schedule, random)
        _check_reads(reads, pair, self)
        reads, words = [*reads], len(pair.words)
        if len(reads) < len(pair.chunks) or max(reads, default=0) != words:
            return reads
        # The schedule does not say when the source is found over: soon after its last word.
        first = reads.index(words)
        if not self.pairs.setup.task.marks_turns:
            first += 1
        elif random.random() < 0.5:  # a turn is never cut, and the last may hold the marker or not
            return reads
        return reads[:first] + [pair.all_read] * (len(reads) - first)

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
