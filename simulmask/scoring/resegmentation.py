"""A document's output, cut where it best matches the reference sentences."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from operator import itemgetter

import numpy as np

from simulmask.corpora.doubts import likeliest_language
from simulmask.scoring import anchors
from simulmask.scoring.cutters import Block, Cut, least_errors, soft
from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import Timeline
from simulmask.text.languages import Language
from simulmask.text.revisions import Revision
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.units import Unit, split_units, unit_spans

# Alignment is quadratic, so a document of more than the first is aligned in blocks of the second.
WHOLE_UNITS, BLOCK_UNITS = 5000, 700


class Document:
    """An instance as it is scored: a line per reference sentence. A sentence is its own line."""

    def __init__(self, whole: Instance, unit: Unit, line_lengths: Sequence[int]) -> None:
        self.whole = whole
        self.unit = unit
        self._segments = whole.segments or []
        self._spans = [segment["span"] for segment in self._segments if segment["span"]]
        self._cuts = list(pairwise(accumulate(line_lengths, initial=0)))
        self.lines = list(self._lines()) if self._segments else [whole]

    @property
    def has_spans(self) -> bool:
        return bool(self._spans)

    def traces(
        self, whole: Timeline | None, arrivals: Sequence[float] | None
    ) -> list[Timeline | None]:
        """One per line, or without spans just the whole's.

        `arrivals`, one per source word, are given if the trace counts time and the spans words.
        """
        if not self._spans:
            return [whole, *[None] * (len(self.lines) - 1)]
        spans = self._spans
        if arrivals:
            times = [0.0, *arrivals]
            spans = [
                segment.get("span_ms") or [times[int(words)] for words in span]
                for segment, span in zip(self._segments, spans, strict=True)
            ]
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
        revisions, transcripts = self._revisions(), self._transcripts()
        for line, (first, after) in enumerate(self._cuts):
            segment = self._segments[line]
            start, end = segment["span"] or (0, whole.source_length)
            source = "".join(read[int(start) : int(end)]).strip() if segment["span"] else ""
            text = (
                whole.prediction[written[first][0] : written[after - 1][1]] if after > first else ""
            )
            reference, *more = segment["references"]
            delays = [delay - start for delay in whole.delays[first:after]]
            yield Instance(
                *(0, source, end - start, reference, text, delays),
                more_references=more or None,
                transcript=transcripts[line],
                revisions=None if whole.revisions is None else revisions[line],
            )

    def _transcripts(self) -> Sequence[str | None]:
        """What was heard during each line. Without spans, it is cut where the output was."""
        if not (heard := self.whole.heard) or len(self._cuts) == 1:
            return [self.whole.transcript if len(self._cuts) == 1 else None] * len(self._cuts)
        words = [word for sentence in heard for word in sentence["words"]]
        if self._spans:
            ends = list(accumulate((end for step in heard for end in step["ends_ms"]), max))
            cuts = [bisect_right(ends, start) for start, _ in self._spans[1:]]
        else:
            written = list(accumulate((step["written"] for step in heard), initial=0))
            read = list(accumulate((len(step["words"]) for step in heard), initial=0))
            cuts = [round(np.interp(first, written, read)) for first, _ in self._cuts[1:]]
        return ["".join(words[a:b]).strip() for a, b in pairwise([0, *cuts, len(words)])]

    def _revisions(self) -> dict[int, list[Revision]]:
        """Each goes with the line in which it began."""
        by_line, ends = defaultdict(list), [after for _, after in self._cuts[:-1]]
        for revision in self.whole.revisions or ():
            by_line[bisect_right(ends, revision["kept"])].append(revision)
        return by_line


def cut_documents(
    instances: Sequence[Instance],
    units: Sequence[Unit],
    language: Language | None = None,
    cut: Cut = least_errors,
) -> tuple[list[Document], str]:
    """With the signature of the cutter."""
    parts = list(map(_blocks, instances, units))
    undecided = [block for own in parts for lines, block in own if block.output and lines[1:]]
    if cut is soft and not language:
        language = likeliest_language([" ".join(line) for _, own in undecided[:1] for line in own])
    cutting = cut(undecided, language)
    answers, documents = iter(cutting.lengths), []
    for whole, unit, own in zip(instances, units, parts, strict=True):
        lengths, last = [0] * len(whole.segments or ()), 0
        for lines, block in own:
            counts = next(answers) if block.output and lines[1:] else [len(block.output)]
            for line, count in zip(lines or [last], counts, strict=False):
                lengths[line] += count
            last = max([last, *lines])
        documents.append(Document(whole, unit, lengths))
    return documents, cutting.signature


def _blocks(whole: Instance, unit: Unit) -> list[tuple[list[int], Block]]:
    """Each with the indices of its lines. A line may be shared by two blocks."""
    if not whole.segments:
        return []
    texts = (next(filter(None, segment["references"]), "") for segment in whole.segments)
    numbered = [(line, word) for line, text in enumerate(texts) for word in _units(text, unit)]
    output, reference = _units(whole.prediction, unit), [word for _, word in numbered]
    size = WHOLE_UNITS if len(output) * len(reference) <= WHOLE_UNITS**2 else BLOCK_UNITS
    blocks = []
    for ours, theirs in anchors.pieces(output, reference, size):
        runs = groupby(numbered[theirs], itemgetter(0))
        lines = {line: [word for _, word in run] for line, run in runs}
        blocks.append((list(lines), Block(output[ours], list(lines.values()))))
    return blocks


def _source_words(whole: Instance) -> list[str]:
    """Whichever of words and characters were counted. A recording has neither."""
    text = whole.source if isinstance(whole.source, str) else ""
    cuts = (split_units(text, unit, LONGEST_WORD) for unit in Unit)
    return next((units for units in cuts if len(units) == whole.source_length), [])


def _units(text: str, unit: Unit) -> list[str]:
    return [text[start:end].lower() for start, end in unit_spans(text, unit)]
