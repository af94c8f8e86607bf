"""What the page's sentence browser is given."""

from math import isnan
from typing import Any

from simulmask.report.comparison import Comparison
from simulmask.report.systems import Point


def browser_data(comparison: Comparison, count: int) -> dict[str, Any]:
    """Of the first `count` sentences."""
    points = comparison.ordered
    fullest = max(points, key=lambda point: point.run.is_ours).run.instances
    return {
        "total": len(fullest),
        "quality": comparison.quality,
        "latency": comparison.latency,
        "sentences": [[line.source, line.reference] for line in fullest[:count]],
        "runs": [_run(point, comparison, count) for point in points],
    }


def _run(point: Point, comparison: Comparison, count: int) -> dict[str, Any]:
    def score(name: str, row: int) -> float | None:
        statistic = point.run.scores.statistics.get(name)
        value = statistic.per_sentence[row] if statistic else None
        return None if value is None or isnan(value) else round(value, 2)  # as the page shows it

    return {
        "name": point.name,
        "outputs": [
            [
                *(line.prediction, line.delays, line.source_length),
                *(score(name, row) for name in (comparison.quality, comparison.latency)),
                line.error or ("cut off by the length cap" if line.capped else ""),
            ]
            for row, line in enumerate(point.run.instances[:count])
        ],
    }
