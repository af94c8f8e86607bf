"""How `translate` shows a talk's events in a file or pipe. All is UTF-8, and flushed at once."""

import warnings
from collections.abc import Iterable
from typing import BinaryIO, Protocol

from simulmask.cli.output import complain
from simulmask.decoding.results import Event, Finished, Read, Tentative, Written
from simulmask.errors import summary, users_traceback
from simulmask.media.subtitles.writing import CueFormatter

_LINE_BREAKS = dict.fromkeys(map(ord, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")


class Display(Protocol):
    def read(self, word: str) -> None: ...

    def write(self, chunk: str) -> None: ...

    def suggest(self, tail: str) -> None: ...

    def finish(self, sentence: Finished) -> None: ...

    def warn(self, message: str) -> None: ...


class PlainDisplay:
    """A line per sentence, chunk by chunk."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, word: str) -> None:
        pass

    def write(self, chunk: str) -> None:
        self._put(chunk.translate(_LINE_BREAKS))

    def suggest(self, tail: str) -> None:
        warnings.warn("only a terminal shows a tail: files and pipes get final text", stacklevel=1)

    def finish(self, sentence: Finished) -> None:
        self._put("\n")

    def warn(self, message: str) -> None:
        complain(message)

    def _put(self, text: str) -> None:
        self._file.write(text.encode())
        self._file.flush()


class SubtitleDisplay(PlainDisplay):
    """A sentence's cues, once it is finished. `close` writes the last ones."""

    def __init__(self, file: BinaryIO, formatter: CueFormatter) -> None:
        super().__init__(file)
        self._formatter = formatter
        self._put(formatter.header)

    def write(self, chunk: str) -> None:
        pass

    def finish(self, sentence: Finished) -> None:
        self._put("".join(self._formatter.cues(sentence.translation.text, sentence.moments)))

    def close(self) -> None:
        self._put("".join(self._formatter.rest()))


def show(events: Iterable[Event], display: Display, noun: str) -> int:
    """Returns how many sentences could not be translated. Each is still finished."""
    failures = 0
    for event in events:
        if isinstance(event, Read):
            display.read(event.text)
        elif isinstance(event, Written):
            display.write(event.text)
        elif isinstance(event, Tentative):
            display.suggest(event.text)
        else:
            display.finish(event)
            result, name = event.translation, f"{noun} {event.sentence + 1}"
            if result.error:
                trace = None if failures else users_traceback(result.error)
                failures += 1
                display.warn(f"{name} failed: {summary(result.error)}\n{trace or ''}".rstrip())
            elif result.capped:
                display.warn(f"{name} was cut off by the cap on output length")
            if lost := result.unwritable_tokens:
                display.warn(f"{name} lacks {lost} token(s) that the model has no text for")
    return failures
