"""Source and target growing together on a terminal."""

import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from simulmask.decoding.results import Finished
from simulmask.text.languages import Language
from simulmask.text.units import Unit, count_units

_END_OF_INPUT = "\x04"
_ERASE = "\x7f\b"
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-9;]*|O)?.?")  # arrow keys and the like
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class TerminalDisplay:
    def __init__(self, source: Language, target: Language) -> None:
        # Filled by the keyboard: the lines typed but not yet translated, the newest last.
        self.typed: deque[str] = deque()
        self._codes = source.code, target.code
        self._source = self._target = self._tail = ""
        self._finished_letters = 0  # of the first line typed, since a sentence may end within it
        self._live = Live(
            console=Console(), get_renderable=self._render, transient=True, refresh_per_second=30
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def read(self, word: str) -> None:
        self._source += word

    def write(self, chunk: str) -> None:
        self._target, self._tail = self._target + chunk, ""

    def suggest(self, tail: str) -> None:
        self._tail = tail

    def finish(self, sentence: Finished) -> None:
        self._source, self._tail = sentence.source, ""
        finished = self._table(self._source)
        self._source = self._target = ""
        self._finished_letters += count_units(sentence.source, Unit.CHARACTER)
        while len(self.typed) > 1 and not self._still_typed():
            self._finished_letters -= count_units(self.typed.popleft(), Unit.CHARACTER)
        self._live.refresh()
        self._live.console.print(finished, "")

    def warn(self, message: str) -> None:
        self._live.console.print(Text(message, style="yellow"))

    def _still_typed(self) -> str:
        return re.sub(rf"^(\s*\S){{0,{max(self._finished_letters, 0)}}}\s*", "", self.typed[0])

    def _render(self) -> Table:
        return self._table(self._still_typed() if self.typed else self._source.lstrip())

    def _table(self, source: str) -> Table:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim")
        table.add_column(overflow="fold")
        source, target, tail = (
            _CONTROL.sub(" ", text) for text in (source, self._target, self._tail)
        )
        table.add_row(self._codes[0], Text(source))
        table.add_row(self._codes[1], Text.assemble((target, "bold cyan"), (tail, "dim cyan")))
        return table


@contextmanager
def keyboard(keys: Iterator[str], unit: Unit, display: TerminalDisplay) -> Iterator[Iterator[str]]:
    """Hand over each word as it is typed. Windows terminals send whole lines."""
    if sys.platform == "win32":
        yield keys
        return
    import termios
    import tty

    settings = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin, termios.TCSANOW)
    try:
        yield edit_words(keys, unit, display.typed)
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, settings)


def edit_words(keys: Iterable[str], unit: Unit, typed: deque[str]) -> Iterator[str]:
    """Backspace works within the word being typed; earlier ones have been read."""
    sent = word = ""
    typed.append("")
    for key in (key for block in keys for key in _ESCAPE_SEQUENCE.sub("", block)):
        if key == _END_OF_INPUT:
            break
        word = word[:-1] if key in _ERASE else word + key
        typed[-1] = sent + word
        if key.isspace() or unit is Unit.CHARACTER:
            if key == "\n":
                typed.append("")
            yield word
            sent, word = "" if key == "\n" else sent + word, ""
    yield word
