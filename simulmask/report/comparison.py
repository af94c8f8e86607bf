"""Runs on one test set, compared on one measure of quality and one of latency."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor

import numpy as np
from matplotlib.ticker import MaxNLocator

from simulmask.report.systems import Point
from simulmask.runs.run import Run
from simulmask.scoring.latency import DOCUMENT_METRICS, LATENCY_METRICS
from simulmask.text.units import Unit, count_units

_IN_SOURCE_UNITS = {*LATENCY_METRICS, *DOCUMENT_METRICS} - {"AP"}
_ROUNDING = 1e-9  # by which a mean may miss the round number that it is


@dataclass(frozen=True)
class Comparison:
    points: Sequence[Point]
    quality: str
    latency: str
    pace: str = ""  # of the source, if it decides the latency

    def x(self, point: Point) -> float:
        return point.run.scores.statistics[self.latency].value

    def y(self, point: Point) -> float:
        return point.run.scores.statistics[self.quality].value

    def merit(self, point: Point, metric: str) -> float:
        """Its score, turned so that more is better."""
        scores = point.run.scores
        return scores.statistics[metric].value * (1 if scores.higher_is_better[metric] else -1)

    @property
    def warnings(self) -> dict[str, list[str]]:
        """Each, with the names of the runs that it concerns."""
        names: dict[str, list[str]] = {}
        for point in self.points:
            for text in point.run.scores.warnings:
                names.setdefault(text, []).append(point.name)
        return names

    @property
    def has_repeats(self) -> bool:
        return any(point.run.repeats for point in self.points)

    @property
    def run_count(self) -> int:
        return sum(len(point.run.repeats) or 1 for point in self.points)

    @property
    def size(self) -> tuple[int, int, int]:
        return len(self.plotted), self.run_count, len(self.fullest.instances)

    @cached_property
    def fullest(self) -> Run:
        """The run that says most about the test set: one of ours, if there is any."""
        return max(self.ordered, key=lambda point: point.run.is_ours).run

    def unit(self, metric: str) -> str:
        """Of a lag. Other metrics have none."""
        if metric.partition("_")[0] not in _IN_SOURCE_UNITS:
            return ""
        return "ms" if metric.endswith("_ms") else self.source_unit

    @property
    def latency_label(self) -> str:
        if not (unit := self.unit(self.latency)):
            return self.latency
        name = self.latency.removesuffix("_ms").replace("_CA", ", computation-aware")
        return f"{name} ({unit if unit == 'ms' else f'source {unit}'})"

    @cached_property
    def source_unit(self) -> str:
        """Another system's log does not say it, so it is the one that its lengths agree with."""
        if self.fullest.is_speech:
            return "ms"

        def agreements(unit: Unit) -> int:
            lines = self.fullest.logged
            return sum(count_units(str(line.source), unit) == line.source_length for line in lines)

        return f"{max(Unit, key=agreements)}s"

    @cached_property
    def curves(self) -> dict[str, list[Point]]:
        """Per system, the sound runs that have both scores, by rising latency."""
        curves: dict[str, list[Point]] = {}
        for point in self.points:
            is_sound = not (point.flaw and point.flaw.is_grave)
            if is_sound and {self.quality, self.latency} <= point.run.scores.statistics.keys():
                curves.setdefault(point.system, []).append(point)
        return {system: sorted(curves[system], key=self.x) for system in sorted(curves)}

    @cached_property
    def plotted(self) -> list[Point]:
        return [point for curve in self.curves.values() for point in curve]

    @cached_property
    def ordered(self) -> list[Point]:
        shown = set(map(id, self.plotted))
        return self.plotted + [point for point in self.points if id(point) not in shown]

    @cached_property
    def front(self) -> list[Point]:
        """The Pareto front: the runs that no other beats in one score while matching the other."""

        def merits(point: Point) -> tuple[float, float]:
            return self.merit(point, self.latency), self.merit(point, self.quality)

        front: list[Point] = []
        for point in sorted(self.plotted, key=merits, reverse=True):
            last = merits(front[-1]) if front else merits(point)
            if merits(point) == last or merits(point)[1] > last[1]:
                front.append(point)
        return front

    def quality_at(self, system: str, latency: float) -> float | None:
        """On the straight line between the system's two nearest runs; never beyond them."""
        curve = self.curves[system]
        xs, ys = [self.x(point) for point in curve], [self.y(point) for point in curve]
        return float(np.interp(latency, xs, ys)) if xs[0] <= latency <= xs[-1] else None

    def best_within(self, system: str, latency: float) -> Point | None:
        """The system's best run with at most that latency, or at least that if more is better."""
        curve = self.curves[system]
        sign = 1 if curve[0].run.scores.higher_is_better[self.latency] else -1
        within = (point for point in curve if sign * (self.x(point) - latency) >= -_ROUNDING)
        return max(within, key=lambda point: self.merit(point, self.quality), default=None)

    def round_latencies(self) -> list[float]:
        """From the fastest run's to the slowest's, each rounded so that it includes that run."""
        first = self.plotted[0]
        sign = -1 if first.run.scores.higher_is_better[self.latency] else 1
        lags = [sign * self.x(point) - _ROUNDING for point in self.plotted]
        low, high = min(lags), max(lags)
        is_whole = bool(self.unit(self.latency)) or floor(high) > ceil(low)
        if high - low < _ROUNDING:
            return [sign * (ceil(high) if is_whole else ceil(100 * high) / 100)]
        ticks = MaxNLocator(8, steps=[1, 2, 5, 10], integer=is_whole).tick_values(low, high)
        rounded = [round(float(tick), 9) for tick in ticks if tick >= low]
        return [sign * tick for tick in rounded[: bisect_left(rounded, high) + 1]] or [sign * high]
