"""Words that were recognised beforehand, given out as their sound goes by."""

from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

from simulmask.corpora.segment_times import RecordingNames
from simulmask.corpora.tables import HeaderSign, Sheet, find_name
from simulmask.declaring import check
from simulmask.errors import InputError
from simulmask.files import read_text, split_lines
from simulmask.media.audio import RATE, Samples
from simulmask.speech.recogniser import Listener, Recogniser, Recording
from simulmask.text.timed import Moment, TimedText

_COLUMNS = ["start", "begin"], ["end"], ["word", "text"]
_RECORDING = "recording", "wav", "file"


class TimedWords(Recogniser):
    """The `Recogniser` that takes its words from a file, such as another system's output.

    Args:
        file: CTM, or a table with `start` and `end` in seconds, `word`, and perhaps `recording`.
        delay: seconds from a word's end until it is known.
    """

    def __init__(self, file: str | Path, delay: float = 0.0) -> None:
        check("delay", delay, float, least=0)
        self._path, self._delay = Path(file).expanduser(), delay
        self._words: dict[str, list[TimedText]] = defaultdict(list)
        read = _ctm if self._path.suffix.lower() == ".ctm" else _table
        for recording, word in read(self._path):
            self._words[recording].append(word)
        if not self._words:
            raise InputError(f"{self._path} holds no words")
        self._names = RecordingNames(list(self._words), self._path)

    def words(self, recording: str | None = None) -> list[TimedText]:
        """Those of one recording, by their times. A file that holds only one needs no name."""
        is_named = recording not in (None, "-") and list(self._words) != [""]
        if not is_named and len(self._words) > 1:
            raise InputError(f"{self._path} holds several recordings, and this sound has no name")
        name = self._names[str(recording)] if is_named else next(iter(self._words))
        in_order = sorted(self._words[name], key=lambda word: word.moment.start)
        return [TimedText(f"{text} ", moment) for text, moment in in_order]

    def listener(self, recording: Recording) -> Listener:
        gap, skipped = recording.language.unit.gap, recording.start
        words = (
            TimedText(text.rstrip() + gap, Moment(max(start - skipped, 0), end - skipped))
            for text, (start, end) in self.words(recording.path)
            if (start + end) / 2 >= skipped  # a word belongs to the clip that holds its middle
        )
        return _Reader(deque(words), self._delay)


class _Reader(Listener):
    def __init__(self, words: deque[TimedText], delay: float) -> None:
        self._words, self._delay, self._samples = words, delay, 0

    def feed(self, samples: Samples) -> list[TimedText]:
        self._samples += len(samples)
        due = []
        while self._words and self._words[0].moment.end + self._delay <= self._samples / RATE:
            due.append(self._words.popleft())
        return due

    def close(self) -> list[TimedText]:
        return [word for word in self._words if sum(word.moment) / 2 < self._samples / RATE]


def _ctm(path: Path) -> Iterator[tuple[str, TimedText]]:
    for line, text in enumerate(split_lines(read_text(path)), start=1):
        if not (cells := text.split()) or cells[0].startswith(";;"):
            continue
        if len(cells) < 5:
            raise InputError(
                f"{path}, line {line}: expected recording, channel, start, duration, word"
            )
        start, duration = (_seconds(cell, f"{path}, line {line}") for cell in cells[2:4])
        yield cells[0], TimedText(cells[4], Moment(start, round(start + duration, 6)))


def _table(path: Path) -> Iterator[tuple[str, TimedText]]:
    def evidence(cells: list[str]) -> HeaderSign:
        is_header = all(find_name(cells, names) for names in _COLUMNS)
        return HeaderSign.CERTAIN if is_header else HeaderSign.NONE

    sheet = Sheet.read(path, evidence)
    if not (header := sheet.header):
        raise InputError(
            f"{path} needs the columns start, end and word, or a name that ends in .ctm"
        )
    start, end, word, recording = (
        header.index(name) if (name := find_name(header, names)) else len(header)
        for names in (*_COLUMNS, _RECORDING)
    )
    for row in sheet.rows:
        where = f"{path}, line {row.line}"
        moment = Moment(_seconds(row.cell(start), where), _seconds(row.cell(end), where))
        if moment.end < moment.start:
            raise InputError(f"{where}: the word ends before it starts")
        yield row.cell(recording), TimedText(row.cell(word), moment)


def _seconds(text: str, where: str) -> float:
    try:
        check("a time", seconds := float(text.replace(",", ".")), float, least=0)
    except ValueError:
        raise InputError(f"{where}: {text!r} is no number of seconds") from None
    return seconds
