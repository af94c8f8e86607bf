"""Captions that roll: each starts with what the last one ended on, or lingers beside the next."""

from itertools import pairwise
from pathlib import Path

from simulmask.media.subtitles.cue import TOUCHING, Cue
from simulmask.text.timed import Moment
from simulmask.text.units import Unit
from simulmask.warning import warn

_FLEETING = 0.1  # seconds, in which nothing can be said again


def unrolled(cues: list[Cue], unit: Unit, name: str | Path) -> list[Cue]:
    """Unless the whole file rolls, a line that is shown again was said again."""
    new = [*cues[:1], *(_new_part(earlier, cue, unit) for earlier, cue in pairwise(cues))]
    repeats = [part != cue for part, cue in zip(new, cues, strict=True)]
    repeating = [part for part, is_repeat in zip(new, repeats, strict=True) if is_repeat]
    grown = sum(bool(part.lines) for part in repeating)
    is_chained = any(map(all, pairwise(repeats))) and 2 * len(repeating) >= len(cues)
    if not (grown and (any(map(_is_fleeting, repeating)) or (grown > 1 and is_chained))):
        return cues
    warn(f"{name} has rolling captions: what they repeat is read once")
    return [part for part in new if part.lines]


def in_turn(cues: list[Cue]) -> list[Cue]:
    """Where nearly every cue lingers beside the next, its speech has ended when that one starts."""
    pairs = list(pairwise(cue.moment for cue in cues))
    lingers = [earlier.start < other.start < earlier.end <= other.end for earlier, other in pairs]
    if sum(lingers) < max(3, 0.7 * len(pairs)):
        return cues
    ends = [*(min(earlier.end, other.start) for earlier, other in pairs), cues[-1].moment.end]
    return [
        cue._replace(moment=Moment(cue.moment.start, end))
        for cue, end in zip(cues, ends, strict=True)
    ]


def _new_part(earlier: Cue, cue: Cue, unit: Unit) -> Cue:
    """Without the last lines of the earlier one, if it starts with them."""
    if cue.moment.start - earlier.moment.end > TOUCHING or cue.voice != earlier.voice:
        return cue
    is_said_again = cue.lines == earlier.lines and not _is_fleeting(cue)
    for count in range(min(len(earlier.lines) - is_said_again, len(cue.lines)), 0, -1):
        *whole, last = earlier.lines[-count:]
        line = cue.lines[count - 1]
        if cue.lines[: count - 1] == whole and (line + unit.gap).startswith(last + unit.gap):
            rest = line.removeprefix(last).strip(), *cue.lines[count:]
            return cue._replace(lines=list(filter(None, rest)))
    return cue


def _is_fleeting(cue: Cue) -> bool:
    return cue.moment.end - cue.moment.start < _FLEETING
