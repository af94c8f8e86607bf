"""Quality, and cost, against latency."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from simulmask.report.comparison import Comparison
from simulmask.report.lettering import Label, fonts_for, place_labels
from simulmask.warning import warn

# Okabe and Ito's colours. With the markers they stay apart in grey, and for 56 systems.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_MARKERS = dict(zip("os^DvPX*", "●■▲◆▼✚✖★", strict=True))  # each as a letter too
_RING: dict[str, Any] = {
    "marker": "o",
    "ms": 10,
    "mfc": "none",
    "mec": "#555555",
    "mew": 0.7,
    "ls": "",
}
_COST = "computed_tokens_per_sentence"
_MAX_LABELLED_POINTS = 16
# In inches. A letter is a little wider than the mean, and a key's marker counts as seven.
_PANEL, _HEIGHT, _LINE, _LETTER, _MARKER_LETTERS = 4.3, 3.3, 0.2, 0.078, 7
_STYLE = {
    "font.size": 9,
    "axes.xmargin": 0.1,  # room for the last point's label
    "svg.hashsalt": "simulmask",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
}


class Key(NamedTuple):
    system: str
    colour: str
    marker: str

    @property
    def symbol(self) -> str:
        return _MARKERS[self.marker]

    @property
    def style(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "markersize": 4.5, "linewidth": 1.4}


@dataclass(frozen=True)
class PageFigure:
    """Panels as data URLs, and the legend as text, so that a page can fit them to any width."""

    panels: list[str]
    keys: list[Key]

    def html(self) -> str:
        keys = (
            f'<span style="color: {key.colour}">{key.symbol}</span> {escape(key.system)}'
            for key in self.keys
        )
        return f"<p>{' '.join(keys)}</p>" + "".join(f'<img src="{panel}">' for panel in self.panels)


def save_figures(comparison: Comparison, folder: Path, suffix: str) -> None:
    names = {"quality": 1} | ({"quality_and_cost": 2} if _has_cost(comparison) else {})
    with _style(comparison) as undrawable:
        if undrawable:
            warn(
                f"no installed font has {min(undrawable)!r}, so the PDF and PNG figures number "
                "such systems, in the table's order"
            )
        for name, count in names.items():
            figure = whole_figure(comparison, count, undrawable)
            for kind in ("pdf", "png"):
                figure.savefig(folder / f"{name}{suffix}.{kind}", dpi=200)


def page_figure(comparison: Comparison) -> PageFigure:
    panels = []
    with _style(comparison) as undrawable:
        for draw in [_draw_quality, _draw_cost][: 1 + _has_cost(comparison)]:
            figure = Figure((_PANEL, _HEIGHT), layout="constrained")
            draw(axes := figure.subplots(), comparison)
            if draw is _draw_quality:
                _label_points(axes, comparison, undrawable)
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
            panels.append(f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}")
    return PageFigure(panels, _keys(comparison))


def whole_figure(comparison: Comparison, panel_count: int, undrawable: set[str]) -> Figure:
    """With its legend, for which it grows."""
    keys, width = _keys(comparison), 5.2 if panel_count == 1 else 2 * _PANEL
    names = [
        f"system {number}" if undrawable & set(key.system) else key.system
        for number, key in enumerate(keys, start=1)
    ]
    labels, columns, lines = _fit_legend([*names, "Pareto front"], int(width / _LETTER))
    figure = Figure((width, _HEIGHT + _LINE * lines), layout="constrained")
    panels = figure.subplots(1, panel_count, sharex=True, squeeze=False)[0]
    for axes, draw in zip(panels, (_draw_quality, _draw_cost), strict=False):
        draw(axes, comparison)
    handles = [Line2D([], [], **style) for style in [*(key.style for key in keys), _RING]]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
    _label_points(panels[0], comparison, undrawable)
    return figure


@contextmanager
def _style(comparison: Comparison) -> Iterator[set[str]]:
    """Gives the letters that cannot be drawn."""
    names = (point.name for point in comparison.plotted)
    families, undrawable = fonts_for([*names, comparison.quality, comparison.latency])
    # Publishers refuse Type 3 fonts, but the usual ones for Chinese cannot be embedded as Type 42.
    fonts = {"font.family": families, "pdf.fonttype": 3 if families[1:] else 42}
    with matplotlib.rc_context(_STYLE | fonts):  # type: ignore[arg-type]
        yield undrawable


def _keys(comparison: Comparison) -> list[Key]:
    return list(map(Key, comparison.curves, cycle(_COLOURS), cycle(_MARKERS)))


def _has_cost(comparison: Comparison) -> bool:
    return any(point.run.scores.totals[_COST] for point in comparison.plotted)


def _fit_legend(names: Sequence[str], letters: int) -> tuple[list[str], int, int]:
    """The names broken into lines, in how many columns they stand, and the tallest one's lines."""
    columns = min(max(letters // (max(map(cell_len, names)) + _MARKER_LETTERS), 1), 4)
    room, console = letters // columns - _MARKER_LETTERS, Console()
    broken = [[line.plain for line in Text(name).wrap(console, room)] for name in names]
    return list(map("\n".join, broken)), columns, -(-sum(map(len, broken)) // columns)


def _draw_quality(axes: Axes, comparison: Comparison) -> None:
    for key, curve in zip(_keys(comparison), comparison.curves.values(), strict=True):
        xs, ys = list(map(comparison.x, curve)), list(map(comparison.y, curve))
        axes.plot(xs, ys, **key.style)
        for point, x, y in zip(curve, xs, ys, strict=True):
            intervals = point.run.scores.intervals
            faint: dict[str, Any] = {"color": key.colour, "alpha": 0.35, "linewidth": 0.9}
            axes.vlines(x, *intervals[comparison.quality], **faint)
            axes.hlines(y, *intervals[comparison.latency], **faint)
            if spread := point.run.spread:
                bars = spread[comparison.quality], spread[comparison.latency]
                axes.errorbar(x, y, *bars, color=key.colour, linewidth=1.1, capsize=2.5)
    front = comparison.front
    axes.plot(list(map(comparison.x, front)), list(map(comparison.y, front)), **_RING)
    axes.set(xlabel=comparison.latency_label, ylabel=comparison.quality)


def _draw_cost(axes: Axes, comparison: Comparison) -> None:
    for key, curve in zip(_keys(comparison), comparison.curves.values(), strict=True):
        costs = [point.run.scores.totals[_COST] or float("nan") for point in curve]
        axes.plot(list(map(comparison.x, curve)), costs, **key.style)
    axes.set(xlabel=comparison.latency_label, ylabel="tokens computed per sentence")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])


def _label_points(axes: Axes, comparison: Comparison, undrawable: set[str]) -> None:
    if len(comparison.plotted) > _MAX_LABELLED_POINTS:
        return
    axes.figure.draw_without_rendering()  # type: ignore[union-attr]
    labels = [
        Label("" if undrawable & set(point.setting) else point.setting, place, key.colour)
        for key, curve in zip(_keys(comparison), comparison.curves.values(), strict=True)
        for point in curve
        for place in [(comparison.x(point), comparison.y(point))]
    ]
    place_labels(axes, labels)
