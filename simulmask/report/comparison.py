"""Runs on one test set, compared on one measure of quality and one of latency."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor

import numpy as np
from matplotlib.ticker import MaxNLocator

from simulmask.report.systems import Point
from simulmask.scoring.latency import DOCUMENT_METRICS, LATENCY_METRICS

_IN_SOURCE_UNITS = {*LATENCY_METRICS, *DOCUMENT_METRICS} - {"AP"}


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
    def name(self) -> str:
        known = next((point.run.record for point in self.points if point.run.is_ours), None)
        corpus = []
        if known:
            languages = f"{known['source_lang']} to {known['target_lang']}"
            corpus = [known["corpus"].rpartition("/")[2], languages]
        totals = self.points[0].run.scores.totals
        talks = f" in {totals['documents']:,} document(s)" * bool(totals["documents"])
        return ", ".join(
            filter(None, [*corpus, f"{totals['sentences']:,} sentences{talks}", self.pace])
        )

    @property
    def latency_label(self) -> str:
        if self.latency.partition("_")[0] not in _IN_SOURCE_UNITS:
            return self.latency
        is_timed = (
            self.latency.endswith("_ms") or self.points[0].run.scores.latency_unit == "millisecond"
        )
        name = self.latency.removesuffix("_ms").replace("_CA", ", computation-aware")
        return f"{name} ({'ms' if is_timed else 'source words'})"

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

    def round_latencies(self) -> list[float]:
        spans = [self.x(point) for point in self.plotted if len(self.curves[point.system]) > 1]
        if not spans:
            return []
        low, high = min(spans), max(spans)
        locator = MaxNLocator(8, steps=[1, 2, 5, 10], integer=floor(high) > ceil(low))
        return [float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high]
