"""A document's output, cut where it best matches the reference sentences."""

import subprocess
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, count, pairwise

from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import Trace
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.units import Unit, split_units, unit_spans

# The alignment is quadratic, so a longer document is first cut into blocks, by its delays.
BLOCK_UNITS = 5000
Block = tuple[list[str], list[list[str]]]  # units of output, and of each reference line
# mweralign takes over the root logger and writes to stderr, so it gets a process of its own.
_ALIGN = """
import sys, mweralign
for line in sys.stdin:
    *references, output = line.strip().split(",")
    aligned = mweralign.align_texts("\\n".join(references), output)
    print(*(len(one.split()) for one in aligned.split("\\n")))
"""


class Document:
    """An instance as it is scored: a line per reference sentence. A sentence is its own line."""

    def __init__(self, whole: Instance, unit: Unit, line_lengths: Sequence[int]) -> None:
        self.whole = whole
        self.unit = unit
        self._segments = whole.segments or []
        self._spans = [one["span"] for one in self._segments if one["span"]]
        self._cuts = list(pairwise(accumulate(line_lengths, initial=0)))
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
            trace = replace(line, delays=delays, source_length=end - start).trace(self.unit)
            traces.append(trace and replace(trace, document_end=last - start))
        return traces

    def _lines(self) -> Iterator[Instance]:
        whole = self.whole
        written = unit_spans(whole.prediction, self.unit)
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


def cut_documents(instances: Sequence[Instance], units: Sequence[Unit]) -> list[Document]:
    blocks = list(map(_blocks, instances, units))
    lengths = _least_error_lengths([block for own in blocks for block in own])
    return [
        Document(instance, unit, [length for _ in own for length in next(lengths)])
        for instance, unit, own in zip(instances, units, blocks, strict=True)
    ]


def _blocks(whole: Instance, unit: Unit) -> list[Block]:
    if not whole.segments:
        return []
    output, blocks = _units(whole.prediction, unit), []
    lines: list[list[str]] = []
    done = size = 0
    for segment in whole.segments:
        lines.append(_units(next(filter(None, segment["references"]), ""), unit))
        size += len(lines[-1])
        if size >= BLOCK_UNITS and segment["span"] and segment is not whole.segments[-1]:
            end = max(bisect_right(whole.delays, segment["span"][1]), done)
            blocks.append((output[done:end], lines))
            lines, done, size = [], end, 0
    return [*blocks, (output[done:], lines)]


def _source_words(whole: Instance) -> list[str]:
    """Whichever of words and characters were counted. A recording has neither."""
    text = whole.source if isinstance(whole.source, str) else ""
    cuts = (split_units(text, unit, LONGEST_WORD) for unit in Unit)
    return next((units for units in cuts if len(units) == whole.source_length), [])


def _units(text: str, unit: Unit) -> list[str]:
    return [text[start:end].lower() for start, end in unit_spans(text, unit)]


def _least_error_lengths(blocks: Sequence[Block]) -> Iterator[list[int]]:
    """For each block, how many units of its output go with each reference line."""
    jobs = list(map(_job, blocks))
    answers: Iterator[str] = iter(())
    if any(jobs):
        command = [sys.executable, "-P", "-c", _ALIGN]
        done = subprocess.run(command, input="".join(jobs), capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"mweralign failed: {done.stderr.strip().rpartition(chr(10))[2]}")
        answers = iter(done.stdout.splitlines())
    for job, (output, references) in zip(jobs, blocks, strict=True):
        lengths = map(int, next(answers).split()) if job else iter([len(output)])
        takers = references if any(references) else [["all"], *references[1:]]
        yield [next(lengths, 0) if reference else 0 for reference in takers]


def _job(block: Block) -> str:
    """Empty if there is nothing to decide. Words go as numbers: some have a meaning there."""
    output, filled = block[0], list(filter(None, block[1]))
    numbers: dict[str, int] = defaultdict(count().__next__)
    lines = (" ".join(str(numbers[one]) for one in line) for line in (*filled, output))
    return f"{','.join(lines)}\n" if output and len(filled) > 1 else ""
