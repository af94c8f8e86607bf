"""A document's output, cut where it best matches the reference sentences."""

import logging
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, count, pairwise
from unittest.mock import patch

from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import Trace
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.units import Unit, split_units, unit_spans

# The alignment is quadratic, so a longer document is first cut into blocks, by its delays.
BLOCK_UNITS = 5000


class Document:
    """An instance as it is scored: a line per reference sentence. A sentence is its own line."""

    def __init__(self, whole: Instance, unit: Unit) -> None:
        self.whole = whole
        self._unit = unit
        self._segments = whole.segments or []
        self._spans = [one["span"] for one in self._segments if one["span"]]
        self._cuts = list(pairwise(accumulate(self._line_lengths(), initial=0)))
        self.lines = list(self._lines()) if self._segments else [whole]

    @property
    def has_spans(self) -> bool:
        return bool(self._spans)

    def traces(self, whole: Trace | None, arrivals: Sequence[float] | None) -> list[Trace | None]:
        """One per line, or without spans just the whole's.

        `arrivals`, one per source word, are given if the trace counts time and the spans words.
        """
        if not self._spans:
            return [whole, *[None] * (len(self.lines) - 1)]
        spans = self._spans
        if arrivals:
            times = [0.0, *arrivals]
            spans = [[times[int(words)] for words in span] for span in spans]
        last = max(end for _, end in spans)
        traces = []
        for line, (first, after), (start, end) in zip(self.lines, self._cuts, spans, strict=True):
            delays = [delay - start for delay in whole.delays[first:after]] if whole else []
            trace = replace(line, delays=delays, source_length=end - start).trace(self._unit)
            traces.append(trace and replace(trace, document_end=last - start))
        return traces

    def _lines(self) -> Iterator[Instance]:
        whole = self.whole
        written = unit_spans(whole.prediction, self._unit)
        read = _source_words(whole)
        for segment, (first, after) in zip(self._segments, self._cuts, strict=True):
            start, end = segment["span"] or (0, whole.source_length)
            source = "".join(read[int(start) : int(end)]).strip() if segment["span"] else ""
            text = (
                whole.prediction[written[first][0] : written[after - 1][1]] if after > first else ""
            )
            reference, *more = segment["references"]
            delays = [delay - start for delay in whole.delays[first:after]]
            yield Instance(
                0, source, end - start, reference, text, delays, more_references=more or None
            )

    def _line_lengths(self) -> Iterator[int]:
        if not self._segments:
            return
        output = _units(self.whole.prediction, self._unit)
        block: list[list[str]] = []
        done = size = 0
        for segment in self._segments:
            block.append(_units(next(filter(None, segment["references"]), ""), self._unit))
            size += len(block[-1])
            if size >= BLOCK_UNITS and segment["span"] and segment is not self._segments[-1]:
                end = max(bisect_right(self.whole.delays, segment["span"][1]), done)
                yield from _least_error_lengths(output[done:end], block)
                block, done, size = [], end, 0
        yield from _least_error_lengths(output[done:], block)


def _source_words(whole: Instance) -> list[str]:
    """Whichever of words and characters were counted. A recording has neither."""
    text = whole.source if isinstance(whole.source, str) else ""
    cuts = (split_units(text, unit, LONGEST_WORD) for unit in Unit)
    return next((units for units in cuts if len(units) == whole.source_length), [])


def _units(text: str, unit: Unit) -> list[str]:
    return [text[start:end].lower() for start, end in unit_spans(text, unit)]


def _least_error_lengths(output: Sequence[str], references: Sequence[Sequence[str]]) -> list[int]:
    """How many units of the output go with each reference, by mweralign."""
    with patch.object(logging, "basicConfig"):  # importing it would take over the root logger
        from mweralign import align_texts

    filled = list(filter(None, references))
    if not output or len(filled) < 2:
        taker = references.index(filled[0]) if filled else 0
        return [len(output) * (line == taker) for line in range(len(references))]
    # It gives meaning to `###` and `</s>`, so it gets a number for each word.
    numbers: dict[str, int] = defaultdict(count().__next__)
    *lines, joined = (" ".join(str(numbers[one]) for one in line) for line in (*filled, output))
    with _native_stderr_muted():
        aligned = align_texts("\n".join(lines), joined)
    lengths = (len(line.split()) for line in aligned.split("\n"))
    return [next(lengths, 0) if reference else 0 for reference in references]


@contextmanager
def _native_stderr_muted() -> Iterator[None]:
    """mweralign's C++ reports on every call, and has no switch for that."""
    with open(os.dup(2), "wb") as saved, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved.fileno(), 2)
