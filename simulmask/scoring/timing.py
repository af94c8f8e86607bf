"""Lag in milliseconds: from when the source words arrive, and how long the computing took."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import Timeline
from simulmask.text.units import Unit

TIMED_METRICS = ("AL", "LAAL", "YAAL", "DAL")


def arrival_times(instance: Instance, source_rate: float | None) -> list[float]:
    """Of each source word, if known. `source_rate` is in words per minute."""
    if not source_rate:
        return instance.source_ms or []
    return [60_000 / source_rate * (word + 1) for word in range(int(instance.source_length))]


def timed_traces(
    instance: Instance, unit: Unit, source_rate: float | None
) -> tuple[Timeline | None, Timeline | None]:
    """As if computing took no time, and as it did."""
    trace, arrivals = instance.trace(unit), arrival_times(instance, source_rate)
    if not (trace and arrivals and arrivals[-1]):
        return None, None
    read = [int(delay) for delay in instance.delays]
    times = [0.0, *arrivals]
    ideal = replace(trace, delays=[times[count] for count in read], source_length=times[-1])
    if instance.read_clock_ms is None or instance.write_clock_ms is None:
        return ideal, None
    # A word is read once it has arrived and all earlier work is done, so a backlog carries on.
    waits = (time - clock for time, clock in zip(arrivals, instance.read_clock_ms, strict=False))
    idle = list(accumulate(waits, max, initial=0.0))
    aware = [
        max(clock + idle[min(count, len(idle) - 1)], times[count])
        for count, clock in zip(read, instance.write_clock_ms, strict=True)
    ]
    return ideal, replace(ideal, delays=aware)


def word_times(instances: Sequence[Instance]) -> Iterator[float]:
    """The computing time between one written word and the next."""
    clocks = ([0.0, *line.write_clock_ms] for line in instances if line.write_clock_ms)
    return (later - earlier for clock in clocks for earlier, later in pairwise(clock))
