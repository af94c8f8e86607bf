"""What the page's sentence browser is given."""

from collections.abc import Sequence
from math import isnan
from typing import Any

from simulmask.report.comparison import Comparison
from simulmask.report.short_names import short_names
from simulmask.report.systems import Point
from simulmask.runs.run import Run
from simulmask.scoring.flags import Flag
from simulmask.text.direction import Direction, direction_of, direction_of_most
from simulmask.text.languages import Language


def browser_data(comparison: Comparison, count: int) -> dict[str, Any]:
    """Of the first `count` sentences, and of up to as many later ones that have a flag."""
    points = comparison.ordered
    fullest = comparison.fullest.instances
    flags = enumerate(zip(*(point.run.scores.flags for point in points), strict=True))
    later = [row for row, of_runs in flags if row >= count and any(of_runs)]
    rows = [*range(min(count, len(fullest))), *later[:count]]
    sources = _directions(comparison.fullest, "source_lang", "source")
    references = _directions(comparison.fullest, "target_lang", "reference")
    return {
        "total": len(fullest),
        "quality": comparison.quality,
        "latency": comparison.latency,
        "unit": comparison.unit(comparison.latency),
        "source_unit": comparison.source_unit,
        "flags": list(Flag),
        "sentences": [
            [line.source, line.reference, row + 1, sources[row], references[row]]
            for row in rows
            for line in [fullest[row]]
        ],
        "runs": [
            _run(point, comparison, rows) | {"short": short}
            for point, short in zip(points, short_names(points), strict=True)
        ],
    }


def _directions(run: Run, language: str, text: str) -> list[Direction]:
    """Of each line's `text`, by its `language`. If none is named, most of all lines decide."""
    lines = run.instances
    recorded = run.record[language] if run.is_ours else None
    codes = [getattr(line, language) or recorded or "" for line in lines]
    texts = (str(getattr(line, text) or "") for line in lines)
    directions = {
        code: direction_of(Language.from_code(code)) if code else direction_of_most("".join(texts))
        for code in {*codes}
    }
    return [directions[code] for code in codes]


def _run(point: Point, comparison: Comparison, rows: Sequence[int]) -> dict[str, Any]:
    directions = _directions(point.run, "target_lang", "prediction")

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
            directions[row],
        ]

    return {"name": point.name, "outputs": list(map(output, rows))}
