"""A talk's events as one running text."""

from simulmask.decoding.results import Event, Finished, Tentative, Written
from simulmask.text.revisions import Revision, Screen
from simulmask.text.units import Unit


class Captions:
    """What a listener sees of a talk, if the screen changes only at each `refresh`."""

    def __init__(self, unit: Unit) -> None:
        self._screen, self._gap = Screen(unit), unit.gap
        self._finished = self._open = self._tail = ""

    def take(self, event: Event) -> None:
        if isinstance(event, Tentative):
            self._tail = event.text
        elif isinstance(event, Written):
            self._open, self._tail = self._open + event.text, ""
        elif isinstance(event, Finished):
            self._finished += self._open + self._gap
            self._open = self._tail = ""

    def refresh(self, delay: float = 0, clock: float = 0) -> Revision | None:
        revision = self._screen.show(self._finished + self._open + self._tail, delay, clock)
        self._screen.settle(self._finished)
        self._finished = ""
        return revision
