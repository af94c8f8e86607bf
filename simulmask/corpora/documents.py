"""Corpora whose entries are whole talks, with what is known of their reference sentences."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from pathlib import Path

from simulmask.corpora.corpus import Corpus, Segment
from simulmask.corpora.timestamps import parse_timestamps
from simulmask.errors import InputError
from simulmask.files import read_text
from simulmask.media.subtitles.passages import passages_of
from simulmask.media.subtitles.reading import is_subtitle_file, parse_cues
from simulmask.text.languages import Language
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.units import clean, split_units


def word_count(text: str, language: Language) -> int:
    """As a talk will read it."""
    return len(split_units(text, language.unit, LONGEST_WORD))


def filled_ids(docids: list[str]) -> list[str]:
    """A line without an id has that of the line before."""
    filled: Iterator[str] = accumulate(docids, lambda earlier, name: name or earlier)
    return list(filled)


def document_lines(docids: list[str]) -> list[list[int]]:
    """Each run of lines with one id is a document."""
    runs = groupby(enumerate(filled_ids(docids)), lambda two: two[1])
    return [[line for line, _ in run] for _, run in runs]


def join_lines(corpus: Corpus, source: Language, target: Language) -> Corpus:
    """Line ends are forgotten for translating, and remembered for scoring."""
    corpus.require_one_pair(source, target, "segment=auto")
    runs = document_lines(corpus.docids or [""] * len(corpus.sources))
    talks = list(map(corpus.subset, runs))
    return Corpus(
        corpus.name,
        [_joined(talk.sources, source) for talk in talks],
        corpus.references and [_joined(talk.references or [], target) for talk in talks],
        timestamps=corpus.timestamps and [_joined_times(talk, source) for talk in talks],
        rows=[talk.row(0) for talk in talks],
        docids=corpus.docids and [corpus.docids[lines[0]] for lines in runs],
        segments=[_segments(talk, source) for talk in talks] if corpus.references else None,
    )


def read_subtitle_source(file: str, language: Language) -> Corpus:
    path = Path(file).expanduser()
    passages = passages_of(parse_cues(read_text(path), path, language), language.unit)
    words = [word for passage in passages for word in passage.shown]
    ends = accumulate((word.moment.end for word in words), max)  # cues may overlap
    text = clean("".join(word.text for word in words))
    times = " ".join(f"{end:.3f}" for end in ends)
    return Corpus(file, [text], timestamps=[times], passages=[passages])


def with_loose_references(
    corpus: Corpus, files: list[str], docids: str | None, target: Language
) -> Corpus:
    """References whose lines do not match the source's. Subtitles at least say when they apply."""
    if len(files) > 1:
        raise InputError("several references need a source that is aligned with them line by line")
    path = Path(files[0]).expanduser()
    if is_subtitle_file(path):
        cues = parse_cues(read_text(path), path, target)
        segments = [
            Segment(references=[_joined(cue.lines, target)], span=_span(corpus, *cue.moment))
            for cue in cues
        ]
    else:
        segments = [Segment(references=[line], span=None) for line in Corpus.read(path).sources]
    referenced = Corpus(str(path), [segment["references"][0] for segment in segments])
    ids = referenced.aligned_lines(docids) if docids else [""] * len(segments)
    runs = document_lines(ids)
    if len(runs) != len(corpus.sources):
        raise InputError(
            f"{corpus.name} holds {len(corpus.sources)} documents but data.docids names "
            f"{len(runs)}: it needs an id for each line of {path}"
        )
    grouped = [[segments[line] for line in lines] for lines in runs]
    references = [_joined([segment["references"][0] for segment in own], target) for own in grouped]
    names = [ids[lines[0]] for lines in runs] if docids else corpus.docids
    return replace(corpus, references=references, segments=grouped, docids=names)


def _span(corpus: Corpus, start: float, end: float) -> list[float] | None:
    """In the unit of the delays."""
    if corpus.is_speech:
        return [1000 * start, 1000 * end]
    if not corpus.timestamps:
        return None
    ends = list(map(float, corpus.timestamps[0].split()))
    return [bisect_right(ends, round(time, 3)) for time in (start, end)]


def _joined(lines: list[str], language: Language) -> str:
    return language.unit.gap.join(filter(None, lines))


def _segments(document: Corpus, language: Language) -> list[Segment]:
    counts = (word_count(line, language) for line in document.sources)
    spans = pairwise(accumulate(counts, initial=0))
    references = zip(document.references or [], *document.more_references, strict=True)
    return [
        Segment(references=list(own), span=list(span))
        for own, span in zip(references, spans, strict=True)
    ]


def _joined_times(document: Corpus, language: Language) -> str:
    """Each sentence starts when the one before has ended."""
    times = [0.0]
    for index, line in enumerate(document.timestamps or []):
        words = word_count(document.sources[index], language)
        times += [times[-1] + time for time in parse_timestamps(line, words, document.row(index))]
    return " ".join(f"{time / 1000:.3f}" for time in times[1:])
