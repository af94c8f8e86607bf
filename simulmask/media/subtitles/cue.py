"""What is on the screen at one time."""

from typing import NamedTuple

from simulmask.text.timed import Moment

TOUCHING = 0.5  # seconds between two cues, or of their overlap, that count as none


class Cue(NamedTuple):
    moment: Moment
    lines: list[str]
    voice: str = ""  # who speaks, if the markup says so
