"""Latency of one sentence. docs/evaluation.md gives the formulas and their sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import inf
from statistics import fmean


@dataclass(frozen=True)
class Timeline:
    delays: Sequence[float]  # source read when each output word was written; not empty
    source_length: float
    reference_length: int
    document_end: float = inf  # counted, as the delays are, from the sentence's start

    @property
    def longer_length(self) -> int:
        return max(len(self.delays), self.reference_length)

    @property
    def early_delays(self) -> list[float]:
        """Those of the words written before the source was complete."""
        return list(takewhile(lambda delay: delay < self.source_length, self.delays))

    @property
    def delays_to_source_end(self) -> Sequence[float]:
        return self.delays[: len(self.early_delays) + 1]


def _mean_lag(delays: Sequence[float], pace: float) -> float:
    """Behind an ideal writer, who writes a word for every `pace` source words."""
    return fmean(delay - index * pace for index, delay in enumerate(delays))


def average_lagging(trace: Timeline) -> float:
    return _mean_lag(trace.delays_to_source_end, trace.source_length / trace.reference_length)


def length_adaptive_average_lagging(trace: Timeline) -> float:
    return _mean_lag(trace.delays_to_source_end, trace.source_length / trace.longer_length)


def yet_another_average_lagging(trace: Timeline) -> float | None:
    delays = trace.early_delays
    return _mean_lag(delays, trace.source_length / trace.longer_length) if delays else None


def long_yaal(trace: Timeline) -> float | None:
    """YAAL within a document: only words written after the whole has ended are left out."""
    delays = list(takewhile(lambda delay: delay < trace.document_end, trace.delays))
    return _mean_lag(delays, trace.source_length / trace.longer_length) if delays else None


def average_proportion(trace: Timeline) -> float:
    return sum(trace.delays) / (trace.source_length * trace.reference_length)


def differentiable_average_lagging(trace: Timeline) -> float:
    pace = trace.source_length / len(trace.delays)
    paced = [trace.delays[0]]
    for delay in trace.delays[1:]:
        paced.append(max(delay, paced[-1] + pace))
    return _mean_lag(paced, pace)


def average_token_delay(trace: Timeline) -> float:
    gaps = []
    finished = previous = surplus = 0.0
    for written, delay in enumerate(trace.delays):
        if delay != previous:
            surplus = max(0, written - previous)  # how far the output has outgrown the source
        finished = max(delay, finished) + 1
        gaps.append(finished - min(written + 1 - surplus, delay))
        previous = delay
    return fmean(gaps)


LATENCY_METRICS: dict[str, Callable[[Timeline], float | None]] = {
    "AL": average_lagging,
    "LAAL": length_adaptive_average_lagging,
    "YAAL": yet_another_average_lagging,
    "AP": average_proportion,
    "DAL": differentiable_average_lagging,
    "ATD": average_token_delay,
}
DOCUMENT_METRICS: dict[str, Callable[[Timeline], float | None]] = {
    "StreamLAAL": length_adaptive_average_lagging,
    "LongYAAL": long_yaal,
}
