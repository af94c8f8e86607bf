"""Translate lines while they arrive: in order, and batched when several are waiting."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

from simulmask.data.live import LINE_END, Inbox
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError, first_line
from simulmask.translator import Translator

MAX_OPEN_LINES = 4096  # finished lines wait behind a slow one; this bounds them


class Display(Protocol):
    def show(self, source: str, target: str) -> None:
        """The current line so far. Both only ever grow."""

    def end_line(self) -> None: ...

    def warn(self, message: str) -> None: ...


@dataclass
class _Line:
    number: int
    stream: Stream
    is_complete: bool = False
    failure: str | None = None

    def add(self, fragment: str) -> None:
        self.is_complete = fragment == LINE_END
        if self.failure:
            return
        try:
            if self.is_complete:
                self.stream.source.close()
            else:
                self.stream.source.feed(fragment)
        except InputError as error:
            self.failure = f"line {self.number} is {error}"
            self.stream.cancel()


class LiveLines:
    def __init__(self, translator: Translator, inbox: Inbox, display: Display) -> None:
        self._translator = translator
        self._inbox = inbox
        self._display = display
        self._lines: deque[_Line] = deque()
        self._count = 0
        self._failures = 0

    def run(self) -> int:
        """Returns how many lines could not be translated. Each still gets its line of output."""
        is_busy = False
        while self._lines or not self._inbox.is_drained:
            self._receive(wait=not is_busy)
            is_busy = self._translator.step()
            self._report()
        if self._inbox.error:
            raise self._inbox.error
        return self._failures

    def _receive(self, *, wait: bool) -> None:
        lines = self._lines
        while (is_open := lines and not lines[-1].is_complete) or (
            self._translator.has_room and len(lines) < MAX_OPEN_LINES
        ):
            fragment = self._inbox.take(wait=wait)
            if fragment is None:
                if is_open and self._inbox.is_drained:
                    lines[-1].add(LINE_END)
                return
            wait = False
            if not is_open:
                self._count += 1
                lines.append(_Line(self._count, self._translator.open()))
            lines[-1].add(fragment)

    def _report(self) -> None:
        while self._lines:
            line = self._lines[0]
            stream = line.stream
            source = "".join(stream.source.words[: stream.words_read]).lstrip()
            self._display.show(source, "".join(chunk.text for chunk in stream.chunks))
            if not (line.is_complete and stream.is_finished):
                return
            self._lines.popleft()
            self._display.end_line()
            result = stream.result()
            if result.error:
                line.failure = f"line {line.number} failed: {first_line(result.error)}"
            if line.failure:
                self._failures += 1
                self._display.warn(line.failure)
            elif result.capped:
                self._display.warn(f"line {line.number} was cut off by the cap on output length")
            if result.unwritable_tokens:
                self._display.warn(
                    f"line {line.number} lacks {result.unwritable_tokens} token(s) "
                    "that the model has no text for"
                )
