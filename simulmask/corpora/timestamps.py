"""When each source word arrived."""

import re
from itertools import pairwise
from math import isfinite

from simulmask.errors import InputError


def parse_timestamps(line: str, words: int, row: int) -> list[float]:
    """Seconds from the sentence's start to each word's end -> milliseconds.

    In a line without decimal points, a comma between digits is a decimal mark.
    """
    where = f"line {row} of the timestamps"
    if "." not in line:
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)
    try:
        times = [1000 * float(item) for item in re.findall(r"[^][\s,;]+", line)]
    except ValueError:
        raise InputError(
            f"{where}: expected numbers of seconds, with spaces between them"
        ) from None
    if len(times) != words:
        raise InputError(f"{where}: {len(times)} times for {words} source words")
    if not all(isfinite(later) and earlier <= later for earlier, later in pairwise([0, *times])):
        raise InputError(f"{where}: the times must start at 0 or later, and never fall")
    return times
