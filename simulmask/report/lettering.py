"""Text in figures: fonts for any script, and labels that keep out of each other's way."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.transforms import Bbox

_BUNDLED = "DejaVu Sans"
# Where a label may stand, best first: its offset in points, and which of its sides is there.
_PLACES = [
    (x * far, y * far, ("center", "left", "right")[x], ("center", "bottom", "top")[y])
    for far in (5, 11)
    for x, y in [(1, -1), (-1, 1), (1, 1), (-1, -1), (0, -1), (0, 1), (1, 0), (-1, 0)]
]
_MARKER_POINTS = 4


class Label(NamedTuple):
    text: str
    place: tuple[float, float]
    colour: str


def fonts_for(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """Families that together have the letters, and the letters that no installed font has."""
    missing = {letter for text in texts for letter in text if not letter.isspace()}
    missing -= _letters(font_manager.findfont(_BUNDLED))
    families = [_BUNDLED]
    # Matplotlib's own list lacks what was installed after its first start.
    paths = sorted(font_manager.findSystemFonts() if missing else [], key=_plainest_first)
    for path in paths:
        if missing & (letters := _letters(path)):
            font_manager.fontManager.addfont(path)
            families.append(FT2Font(path).family_name)
            if not (missing := missing - letters):
                break
    return families, missing


def place_labels(axes: Axes, labels: Sequence[Label]) -> None:
    """Each beside its point, once the layout is final. One that finds no room is left out."""
    radius = _MARKER_POINTS * axes.figure.dpi / 72
    points = (axes.transData.transform(label.place) for label in labels)
    taken = [Bbox([point - radius, point + radius]) for point in points]
    for label in labels:
        for x, y, across, down in _PLACES:
            text = axes.annotate(label.text, label.place, (x, y), textcoords="offset points")
            text.set(ha=across, va=down, color=label.colour, fontsize=8, in_layout=False)
            box = text.get_window_extent()
            if all(axes.bbox.contains(*corner) for corner in box.corners()) and not any(
                map(box.overlaps, taken)
            ):
                taken.append(box)
                break
            text.remove()


@cache
def _letters(path: str) -> set[str]:
    with suppress(RuntimeError, OSError):  # FreeType cannot read it
        font = FT2Font(path)
        return set(map(chr, font.get_charmap())) if font.scalable else set()
    return set()


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    return "Sans" not in path, "Regular" not in path, path
