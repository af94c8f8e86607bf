"""What the page's sentence browser is given."""

from collections.abc import Sequence
from math import isnan
from typing import Any

from simulmask.report.comparison import Comparison
from simulmask.report.systems import Point
from simulmask.scoring.flags import Flag


def browser_data(comparison: Comparison, count: int) -> dict[str, Any]:
    """Of the first `count` sentences, and of up to as many later ones that have a flag."""
    points = comparison.ordered
    fullest = max(points, key=lambda point: point.run.is_ours).run.instances
    flags = enumerate(zip(*(point.run.scores.flags for point in points), strict=True))
    later = [row for row, of_runs in flags if row >= count and any(of_runs)]
    rows = [*range(min(count, len(fullest))), *later[:count]]
    return {
        "total": len(fullest),
        "quality": comparison.quality,
        "latency": comparison.latency,
        "flags": list(Flag),
        "sentences": [[fullest[row].source, fullest[row].reference, row + 1] for row in rows],
        "runs": [_run(point, comparison, rows) for point in points],
    }


def _run(point: Point, comparison: Comparison, rows: Sequence[int]) -> dict[str, Any]:
    def score(name: str, row: int) -> float | None:
        statistic = point.run.scores.statistics.get(name)
        value = statistic.per_sentence[row] if statistic else None
        return None if value is None or isnan(value) else round(value, 2)  # as the page shows it

    def output(row: int) -> list[Any]:
        line = point.run.instances[row]
        return [
            *(line.prediction, line.delays, line.source_length),
            *(score(name, row) for name in (comparison.quality, comparison.latency)),
            line.error or ("cut off by the length cap" if line.capped else ""),
            point.run.scores.flags[row],
        ]

    return {"name": point.name, "outputs": list(map(output, rows))}
