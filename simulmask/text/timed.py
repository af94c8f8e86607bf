"""Words that know when they were spoken."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple


class Moment(NamedTuple):
    """In seconds."""

    start: float = 0.0
    end: float = 0.0


UNTIMED = Moment()


class TimedText(NamedTuple):
    """A piece of text, with the time in which it was spoken."""

    text: str
    moment: Moment = UNTIMED


def spread(texts: Sequence[str], over: Moment) -> list[Moment]:
    """Each text gets a share of the time, by its length."""
    ends = list(accumulate(map(len, texts), initial=0))
    times = [over.start + (over.end - over.start) * end / (ends[-1] or 1) for end in ends]
    return [Moment(*two) for two in pairwise(times)]
