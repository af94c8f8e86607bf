"""Text in figures: fonts for any script, and labels that keep out of each other's way."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.path import Path
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

_BUNDLED = "DejaVu Sans"
_SIDES = (1, -1), (-1, 1), (1, 1), (-1, -1), (0, -1), (0, 1), (1, 0), (-1, 0)  # best first
# In points. From the first distance a label stands free, and from the others it has a line.
_DISTANCES = 5, 14, 22, 32
_MARKER = 4
_CLEARANCE = 5  # by which a free label is nearer to its own point than to any other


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
    """Each beside its point, once the layout is final. One that finds no room is left out.

    A label that could be taken for another point's moves away, and a line leads to its own.
    """
    room = _Room(axes, axes.transData.transform([label.place for label in labels]))
    for number, label in enumerate(labels):
        for far, side in product(_DISTANCES, _SIDES) if label.text else ():
            text = _annotate(axes, label, side, far)
            if room.admit(text, number):
                break
            text.remove()


def _annotate(axes: Axes, label: Label, side: tuple[int, int], far: int) -> Annotation:
    x, y = side
    line = {"arrowstyle": "-", "color": label.colour, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}
    line |= {"relpos": ((1 - x) / 2, (1 - y) / 2), "patchA": None}
    text = axes.annotate(
        label.text,
        label.place,
        (x * far, y * far),
        textcoords="offset points",
        arrowprops=None if far == _DISTANCES[0] else line,
    )
    across, down = ("center", "left", "right")[x], ("center", "bottom", "top")[y]
    text.set(ha=across, va=down, color=label.colour, fontsize=8, in_layout=False)
    return text


class _Room:
    """What the points, and the labels so far, leave free. All is in pixels."""

    def __init__(self, axes: Axes, points: NDArray[np.float64]) -> None:
        self._frame, self._points, self._scale = axes.bbox, points, axes.figure.dpi / 72
        self._boxes: list[Bbox] = []
        self._lines: list[Path] = []

    def admit(self, text: Annotation, number: int) -> bool:
        """True, and the room is taken, if the text fits and is plainly that point's."""
        text.get_window_extent()  # which settles its place, but includes its line
        box, own = Text.get_window_extent(text), self._points[number]
        others = np.delete(self._points, number, axis=0)
        lines = [Path([own, own + self._scale * np.array(text.xyann)])] * bool(text.arrow_patch)
        least = _CLEARANCE * self._scale + (_MARKER * self._scale if lines else _gap(box, own))
        fits = (
            all(self._frame.contains(*corner) for corner in box.corners())
            and all(_gap(box, other) > least for other in others)
            and not any(map(box.overlaps, self._boxes))
            and not any(line.intersects_bbox(box) for line in self._lines)
            and not any(self._is_crossed(line, others) for line in lines)
        )
        if fits:
            self._boxes.append(box)
            self._lines += lines
        return fits

    def _is_crossed(self, line: Path, points: NDArray[np.float64]) -> bool:
        """By a label, another line, or a point that lies ahead of the line's own."""
        start, end = np.asarray(line.vertices)
        ahead = points[(points - start) @ (end - start) > 0]
        reach = _MARKER * self._scale / 2
        marks = (Bbox([point - reach, point + reach]) for point in ahead)
        apart = (other for other in self._lines if (np.asarray(other.vertices)[0] != start).any())
        return any(map(line.intersects_bbox, [*self._boxes, *marks])) or any(
            line.intersects_path(other, filled=False) for other in apart
        )


def _gap(box: Bbox, point: NDArray[np.float64]) -> float:
    return float(np.hypot(*(point - np.clip(point, box.min, box.max))))


@cache
def _letters(path: str) -> set[str]:
    with suppress(RuntimeError, OSError):  # FreeType cannot read it
        font = FT2Font(path)
        return set(map(chr, font.get_charmap())) if font.scalable else set()
    return set()


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    return "Sans" not in path, "Regular" not in path, path
