"""Text that may change after it has been shown."""

from collections.abc import Iterable
from typing import TypedDict

from simulmask.text.units import Unit, count_units, split_units


class Revision(TypedDict):
    """One change to the text on a screen. It counts words, or characters without spaces."""

    delay: float  # the source read by then
    clock: float  # the computing time by then, or for speech the delay with computing; in ms
    kept: int  # those before it, which stay as they are
    erased: int  # those after them that go; a last word that only grows does not count
    added: str  # all that follows those kept


class Screen:
    """Turns each new state of a text into a `Revision`.

    Example:
        >>> screen = Screen(Unit.WORD)
        >>> _ = screen.show("Das Haus hat", 3, 0)
        >>> screen.show("Das Haus ist klein", 4, 0)
        {'delay': 4, 'clock': 0, 'kept': 2, 'erased': 1, 'added': ' ist klein'}
    """

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._final = 0
        self._shown: list[str] = []  # after the final ones

    def show(self, text: str, delay: float, clock: float) -> Revision | None:
        """`text` is all that follows what has been settled. None if it is the same as before."""
        old, new = self._shown, split_units(text, self._unit)
        if old == new:
            return None
        pairs = enumerate(zip(old, new, strict=False))
        same = next((place for place, (a, b) in pairs if a != b), min(len(old), len(new)))
        self._shown, added = new, "".join(new[same:])
        erased = 0 if added.startswith("".join(old[same:])) else len(old) - same
        kept = self._final + same
        return Revision(delay=delay, clock=clock, kept=kept, erased=erased, added=added)

    def settle(self, start: str) -> None:
        """That start of the text will not change, and need not be shown again."""
        count = count_units(start, self._unit)
        self._final += count
        del self._shown[:count]


def last_changes(revisions: Iterable[Revision], unit: Unit) -> list[Revision]:
    """For each unit of the final text, the revision since which it has stood."""
    changes: list[Revision] = []
    for revision in revisions:
        changes[revision["kept"] :] = [revision] * count_units(revision["added"], unit)
    return changes
