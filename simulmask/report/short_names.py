"""Runs' names for a narrow menu, in which what tells them apart must come early."""

import re
from collections.abc import Sequence
from itertools import groupby

from simulmask.report.systems import Point

_ROOM = 24  # letters of a system's name that a menu is sure to show
_WORD = re.compile(r"[^\s,/_-]+[\s,/_-]*|[\s,/_-]+")


def short_names(points: Sequence[Point]) -> list[str]:
    """The setting first, then the system without the words that its like have too."""
    systems = {point.system for point in points}
    short = {system: _shortened(system, systems) for system in systems}
    if len({*short.values()}) < len(systems):
        short = {system: system for system in systems}
    return [" · ".join(filter(None, [point.setting, short[point.system]])) for point in points]


def _shortened(system: str, systems: set[str]) -> str:
    alike = [_WORD.findall(other) for other in systems if other[:_ROOM] == system[:_ROOM]]
    if len(alike) < 2:
        return system
    shared = set.intersection(*({_bare(word) for word in words} for words in alike))
    first, *rest = _WORD.findall(system)
    stretches = groupby(rest, lambda word: _bare(word) in shared)
    kept = "".join("…" if is_shared else "".join(words) for is_shared, words in stretches)
    return (first if len(first) < _ROOM // 2 or _bare(first) not in shared else "…") + kept


def _bare(word: str) -> str:
    return word.rstrip(" ,/_-")
