"""Corpora made from a segment file: of recordings or their transcripts, whole or line by line."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from simulmask.corpora.corpus import Corpus, Misaligned, read_lines
from simulmask.corpora.documents import document_lines, join_lines
from simulmask.corpora.segment_times import SegmentTimes
from simulmask.errors import InputError
from simulmask.files import RECORDING_SUFFIXES
from simulmask.media.audio import check_recording
from simulmask.text.languages import Language
from simulmask.text.segmenter import LONGEST_WORD
from simulmask.text.timed import Moment, spread
from simulmask.text.units import split_units

_LISTS = ".txt", ".list", ".lst", ".scp", ".source", ""


def whole_recordings(recordings: Corpus, times: SegmentTimes, references: Sequence[str]) -> Corpus:
    if not references:
        raise InputError("data.segments needs a data.reference, or segment=lines")
    segments = times.segments_of(recordings.sources, references)
    texts = [" ".join(segment["references"][0] for segment in own) for own in segments]
    return replace(recordings, references=texts, segments=segments)


def clips(recordings: Corpus, times: SegmentTimes, references: Sequence[str]) -> Corpus:
    """A sentence per segment."""
    own_lines = zip(recordings.sources, times.lines_of(recordings.sources), strict=True)
    paths = {line: path for path, lines in own_lines for line in lines}
    every = [paths.get(line, "") for line in range(len(times.stretches))]
    spans = [[stretch.start, stretch.end] for stretch in times.stretches]
    corpus = replace(recordings, sources=every, docids=every, clips=spans)
    return corpus.with_references(map(times.aligned_lines, references)).subset(list(paths))


def spoken_lines(lines: Corpus, times: SegmentTimes, language: Language) -> Corpus:
    """A transcript whose words share their segment's time, by length."""
    if len(lines.sources) != len(times.stretches):
        raise Misaligned(
            f"{lines.name} has {len(lines.sources)} lines but {times.path} has "
            f"{len(times.stretches)} entries"
        )
    stamps = []
    for text, stretch in zip(lines.sources, times.stretches, strict=True):
        words = split_units(text, language.unit, LONGEST_WORD)
        moments = spread(words, Moment(0, (stretch.end - stretch.start) / 1000))
        stamps.append(" ".join(f"{moment.end:.3f}" for moment in moments))
    return replace(
        lines,
        timestamps=stamps,
        docids=[stretch.recording for stretch in times.stretches],
        clips=[[stretch.start, stretch.end] for stretch in times.stretches],
    )


def spoken_talks(lines: Corpus, source: Language, target: Language) -> Corpus:
    """`spoken_lines` joined by recording, with the pauses between them."""
    talks, stamps = join_lines(lines, source, target), []
    for number, own in enumerate(map(lines.subset, document_lines(lines.docids or []))):
        spans = own.clips or []
        pairs = zip(spans, own.timestamps or [], strict=True)
        ends = (start / 1000 + float(end) for (start, _), line in pairs for end in line.split())
        stamps.append(" ".join(f"{end:.3f}" for end in accumulate(ends, max)))  # they may overlap
        for segment, span in zip(
            talks.segments[number] if talks.segments else (), spans, strict=False
        ):
            segment["span_ms"] = span
    return replace(talks, timestamps=stamps)


def list_recordings(names: list[str], times: SegmentTimes | None = None) -> list[str]:
    """A folder stands for those in it; a text file for a path per line, as in SimulEval."""
    paths = []
    for path in (Path(name).expanduser() for name in names):
        if path.is_dir():
            paths += _in_folder(path, times if len(names) == 1 else None)
        elif path.suffix.lower() in _LISTS:
            filled = filter(None, read_lines(path, tidy=str.strip))
            lines = [Path(line.strip('"')).expanduser() for line in filled]
            paths += [line if line.exists() else path.parent / line for line in lines]
        else:
            paths.append(path)
    for path in paths:
        check_recording(str(path))
    return list(map(str, paths))


def _in_folder(folder: Path, times: SegmentTimes | None) -> list[Path]:
    """All, or those that the segments name, though perhaps in another format."""
    files = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    found = [path for path in files if path.suffix.lower() in RECORDING_SUFFIXES]
    if times:
        by_stem = {path.stem: path for path in found}
        named = (folder / name for name in times.recordings)
        return [
            path if path.exists() else by_stem.get(path.name) or by_stem.get(path.stem, path)
            for path in named
        ]
    if not found:
        raise InputError(f"{folder} holds no recordings")
    return found
