"""Quality, and cost, against latency."""

from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simulmask.report.comparison import Comparison

# Okabe and Ito's colours. With the markers they stay apart in grey, and for 56 systems.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_MARKERS = "os^DvPX*"
_COST = "computed_tokens_per_sentence"
_MAX_LABELLED_POINTS = 12
STYLE = {
    "font.size": 9,
    "axes.xmargin": 0.1,  # room for the last point's label
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "simulmask",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
}


def has_cost(comparison: Comparison) -> bool:
    return any(one.run.scores.totals[_COST] for one in comparison.points)


def quality_figure(comparison: Comparison, *, with_cost: bool = False) -> Figure:
    """Call it, and save the result, under `STYLE`."""
    columns = 3 if with_cost else 2
    if max(map(len, comparison.curves)) > 26:
        columns -= 1
    legend_rows = -(-(len(comparison.curves) + 1) // columns)
    figure = Figure((8.6 if with_cost else 5.2, 3.3 + 0.19 * legend_rows), layout="constrained")
    panels = figure.subplots(1, 1 + with_cost, sharex=True, squeeze=False)[0]
    handles = []
    for (system, curve), colour, marker in zip(
        comparison.curves.items(), cycle(_COLOURS), cycle(_MARKERS)
    ):
        xs, ys = list(map(comparison.x, curve)), list(map(comparison.y, curve))
        style = {"color": colour, "marker": marker, "markersize": 4.5, "linewidth": 1.4}
        handles += panels[0].plot(xs, ys, label=system, **style)
        for point, x, y in zip(curve, xs, ys, strict=True):
            intervals = point.run.scores.intervals
            faint = {"color": colour, "alpha": 0.35, "linewidth": 0.9}
            panels[0].vlines(x, *intervals[comparison.quality], **faint)
            panels[0].hlines(y, *intervals[comparison.latency], **faint)
            if spread := point.run.spread:
                bars = spread[comparison.quality], spread[comparison.latency]
                panels[0].errorbar(x, y, *bars, color=colour, linewidth=1.1, capsize=2.5)
            if len(comparison.points) <= _MAX_LABELLED_POINTS and len(comparison.curves) <= 2:
                offset = {"xytext": (5, -11), "textcoords": "offset points"}
                panels[0].annotate(point.setting, (x, y), color=colour, fontsize=8, **offset)
        if with_cost:
            panels[1].plot(xs, [one.run.scores.totals[_COST] for one in curve], **style)
    handles.append(_draw_front(panels[0], comparison))
    panels[0].set(xlabel=comparison.latency_label, ylabel=comparison.quality)
    if with_cost:
        panels[1].set(xlabel=comparison.latency_label, ylabel="tokens computed per sentence")
        panels[1].set_ylim(0, 1.05 * panels[1].get_ylim()[1])
    labels = [str(handle.get_label()) for handle in handles]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
    return figure


def _draw_front(axes: Axes, comparison: Comparison) -> Line2D:
    front = comparison.front
    (line,) = axes.plot(
        list(map(comparison.x, front)),
        list(map(comparison.y, front)),
        "o",
        markersize=10,
        markerfacecolor="none",
        markeredgecolor="#555555",
        markeredgewidth=0.7,
        label="Pareto front",
    )
    return line
