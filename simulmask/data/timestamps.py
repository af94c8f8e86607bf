"""When each source word arrived."""

from itertools import pairwise
from math import isfinite

from simulmask.errors import InputError


def parse_timestamps(line: str, words: int) -> list[float]:
    """Seconds from the sentence's start to each word's end -> milliseconds.

    A comma before a space parts two numbers, and one between digits is a decimal mark.
    """
    try:
        items = line.strip("[]").replace(";", " ").split()
        times = [1000 * float(item.rstrip(",").replace(",", ".")) for item in items]
    except ValueError:
        raise InputError("expected numbers of seconds, with spaces between them") from None
    if len(times) != words:
        raise InputError(f"{len(times)} times for {words} source words")
    if not all(isfinite(later) and earlier <= later for earlier, later in pairwise([0, *times])):
        raise InputError("the times must start at 0 or later, and never fall")
    return times
