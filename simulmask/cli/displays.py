"""Where `translate` writes, when that is not a terminal. All is UTF-8, and flushed at once."""

from typing import BinaryIO

from simulmask.cli.output import warn
from simulmask.data.subtitles import CueFormatter
from simulmask.talks.events import Finished

_LINE_BREAKS = dict.fromkeys(map(ord, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")


class PlainDisplay:
    """A line per sentence, chunk by chunk."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, word: str) -> None:
        pass

    def write(self, chunk: str) -> None:
        self._put(chunk.translate(_LINE_BREAKS))

    def finish(self, sentence: Finished) -> None:
        self._put("\n")

    def warn(self, message: str) -> None:
        warn(message)

    def _put(self, text: str) -> None:
        self._file.write(text.encode())
        self._file.flush()


class SubtitleDisplay(PlainDisplay):
    """A sentence's cues, once it is finished."""

    def __init__(self, file: BinaryIO, formatter: CueFormatter) -> None:
        super().__init__(file)
        self._formatter = formatter
        self._put(formatter.header)

    def write(self, chunk: str) -> None:
        pass

    def finish(self, sentence: Finished) -> None:
        self._put("".join(self._formatter.cues(sentence.translation.text, sentence.moments)))
