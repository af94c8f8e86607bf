"""A training example is the tape that decoding would leave behind."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from simulmask.attention.tape import Group, Tape
from simulmask.training.pairs import Pair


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
