"""How many source words each target chunk is trained to see."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate
from random import Random

from simulmask.declaring import Checked, check, setting
from simulmask.errors import InputError
from simulmask.policies import Policy, Progress, ReadWrite, WaitK
from simulmask.policies.base import writes
from simulmask.training.pairs import Pair


class Schedule(ABC):
    """The base of all schedules, which say how many source words each chunk is trained to see."""

    needs_alignments = False

    @abstractmethod
    def reads(self, pair: Pair, random: Random) -> list[int]:
        """One count per chunk, never falling, from 1. Past the source's length, it is over."""


def reads_under(policy: Policy, pair: Pair) -> list[int]:
    """What a policy that sees no drafts would have read before each chunk, as `Schedule.reads`."""
    policy, words = deepcopy(policy), tuple(word.lstrip() for word in pair.words)
    reads, read, target = list[int](), 1, ""
    for written, chunk in enumerate(pair.chunks):
        while read <= len(words) and not writes(
            policy, Progress(read, written, words[:read], target, *pair.languages, pair.fields)
        ):
            read += 1
        reads.append(read)
        target += chunk.text
    return reads


class WaitKSchedule(Schedule):
    """What wait-`k` has read. With several values of k, one is drawn for each example."""

    def __init__(self, k: int | Sequence[int] = 3) -> None:
        self.k = k
        self.policies = [WaitK(lag) for lag in (k if isinstance(k, Sequence) else [k])]
        if not self.policies:
            raise InputError("k needs at least one value")

    def reads(self, pair: Pair, random: Random) -> list[int]:
        return reads_under(random.choice(self.policies), pair)


class ReadWriteSchedule(Schedule):
    """`n` more words for every `m` chunks."""

    def __init__(self, n: int = 3, m: int = 3) -> None:
        self.n, self.m, self.policy = n, m, ReadWrite(n, m)

    def reads(self, pair: Pair, random: Random) -> list[int]:
        return reads_under(self.policy, pair)


@dataclass(frozen=True)
class UnevenSchedule(Checked, Schedule):
    """Paths like an adaptive policy's, which keep pace with the source in fits and starts.

    Args:
        lag: the words by which a path leads the pair's diagonal. One is drawn for each example.
        jitter: each chunk sees up to so many words more or fewer.
    """

    lag: Sequence[int] = (1, 2, 2, 3, 3, 4, 6, 10)
    jitter: int = setting(1, least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.lag, Sequence) and self.lag):
            raise InputError("lag must be a list of counts, such as [1,2,3]")
        for lag in self.lag:
            check("lag", lag, int, least=0)

    def reads(self, pair: Pair, random: Random) -> list[int]:
        words, chunks, lag = len(pair.words), len(pair.chunks), random.choice(self.lag)
        due = (
            round(written * words / chunks) + lag + random.randint(-self.jitter, self.jitter)
            for written in range(chunks)
        )
        return [min(max(read, 1), pair.all_read) for read in accumulate(due, max)]


@dataclass(frozen=True)
class AlignmentSchedule(Checked, Schedule):
    """A chunk sees the source up to the last word aligned to it so far, and `lag` words more."""

    lag: int = setting(0, least=0)
    needs_alignments = True

    def reads(self, pair: Pair, random: Random) -> list[int]:
        needed = [1] * len(pair.chunks)
        for word, chunk in pair.links or ():
            needed[chunk] = max(needed[chunk], word + 1)
        return [min(read + self.lag, len(pair.words)) for read in accumulate(needed, max)]
