"""MuST-C's segment files: which stretch of which recording each reference line translates."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

from simulmask.corpora.corpus import Corpus, Segment, read_lines
from simulmask.errors import InputError, first_line
from simulmask.files import read_text
from simulmask.warning import Doubt


class Stretch(NamedTuple):
    """Of a recording, in milliseconds."""

    recording: str
    start: float
    end: float


@dataclass(frozen=True)
class SegmentTimes:
    """A YAML or JSON list of `{wav, offset, duration}` in seconds, an entry per reference line."""

    path: Path
    stretches: list[Stretch]
    accept: Collection[str] = ()

    @classmethod
    def read(cls, file: str | Path, accept: Collection[str] = ()) -> "SegmentTimes":
        path = Path(file).expanduser()
        try:  # all as text, so that a recording called 007 keeps its name
            entries = yaml.load(read_text(path), yaml.CBaseLoader)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            where = f"{path}, line {mark.line + 1}" if mark else path
            raise InputError(f"{where}: not valid YAML ({first_line(error)})") from error
        if not (entries and isinstance(entries, list)):
            raise InputError(f"{path} must be a list of {{wav, offset, duration}}")
        numbered = enumerate(entries, start=1)
        stretches = [_stretch(entry, f"{path}, entry {number}") for number, entry in numbered]
        return cls(path, stretches, accept)

    @property
    def recordings(self) -> list[str]:
        return list(dict.fromkeys(stretch.recording for stretch in self.stretches))

    @property
    def names(self) -> "RecordingNames":
        return RecordingNames(self.recordings, self.path)

    def aligned_lines(self, file: str | Path) -> list[str]:
        """Inner spaces stay as they are, since the shared task's tools count words by them."""
        names = Corpus(str(self.path), [stretch.recording for stretch in self.stretches])
        return names.aligned(read_lines(file, str.strip), file)

    def lines_of(self, recordings: Sequence[str]) -> list[list[int]]:
        """For each recording, the indices of its entries."""
        entries = defaultdict(list)
        for index, stretch in enumerate(self.stretches):
            entries[stretch.recording].append(index)
        names = self.names
        found: dict[str, str] = {}
        for recording in recordings:
            if (name := names[recording]) in found:
                raise InputError(f"{found[name]} and {recording} are both {name} in {self.path}")
            found[name] = recording
        if absent := [name for name in entries if name not in found]:
            problem = f"{len(absent)} recording(s) of {self.path} are missing, first {absent[0]}"
            Doubt.MISSING.refuse_unless(self.accept, problem, "add them")
        return [entries[name] for name in found]

    def segments_of(
        self, recordings: Sequence[str], references: Sequence[str | Path]
    ) -> list[list[Segment]]:
        """For each recording, its reference sentences."""
        columns = list(map(self.aligned_lines, references))
        segments = [
            Segment(references=[column[line] for column in columns], span=[start, end])
            for line, (_, start, end) in enumerate(self.stretches)
        ]
        return [[segments[line] for line in lines] for lines in self.lines_of(recordings)]


class RecordingNames:
    """Finds a recording among those that a file names, whatever its folder and its format."""

    def __init__(self, names: Sequence[str], file: Path) -> None:
        self._file = file
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        for name in names:
            for spelling in _spellings(name):
                self._by_spelling[spelling].append(name)

    def __contains__(self, recording: str) -> bool:
        return any(spelling in self._by_spelling for spelling in _spellings(recording))

    def __getitem__(self, recording: str) -> str:
        matches = (self._by_spelling.get(spelling) for spelling in _spellings(recording))
        if not (names := next(filter(None, matches), None)):
            raise InputError(f"{self._file} does not name the recording {recording}")
        if len(names) > 1:
            raise InputError(f"{recording} could be {names[0]} or {names[1]} of {self._file}")
        return names[0]


def _spellings(name: str) -> dict[str, None]:
    """The fullest first."""
    parts = PurePosixPath(name.replace("\\", "/").lower()).parts or ("",)
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    stem, _, suffix = parts[-1].rpartition(".")
    return dict.fromkeys([*tails, *[stem] * suffix[:1].isalpha()])  # talk.268 has no suffix


def _stretch(entry: Any, where: str) -> Stretch:
    items = entry.items() if isinstance(entry, dict) else ()
    named = {str(key).lower(): value for key, value in items}
    if lacking := [key for key in ("wav", "offset", "duration") if not named.get(key)]:
        raise InputError(f"{where} has no {lacking[0]}")
    times = []
    for key in ("offset", "duration"):
        try:
            times.append(1000 * float(named[key]))
        except (TypeError, ValueError):
            times.append(-1)
        if not (isfinite(times[-1]) and times[-1] >= 0):
            raise InputError(f"{where}: {key} must be seconds, from 0 up, not {named[key]!r:.40}")
    return Stretch(str(named["wav"]), times[0], sum(times))
