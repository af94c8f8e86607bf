"""simulmask translate"""

import sys
from contextlib import ExitStack
from typing import cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.output import warn
from simulmask.cli.schema import TranslateConfig
from simulmask.cli.terminal import TerminalDisplay, keyboard
from simulmask.data.live import Inbox, decoded_blocks, fragments
from simulmask.errors import InputError

_LINE_BREAKS = dict.fromkeys(map(ord, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")


class PlainDisplay:
    """A line out per line in, flushed chunk by chunk, in UTF-8 as the input is."""

    def __init__(self) -> None:
        self._shown = 0

    def show(self, source: str, target: str) -> None:
        self._write(target[self._shown :].translate(_LINE_BREAKS))
        self._shown = len(target)

    def end_line(self) -> None:
        self._write("\n")
        self._shown = 0

    def warn(self, message: str) -> None:
        warn(message)

    def _write(self, text: str) -> None:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def run(settings: DictConfig) -> None:
    config = cast(TranslateConfig, OmegaConf.to_object(settings))
    build.check_settings(config)

    from simulmask.experiments.live_lines import Display, LiveLines

    setup = build.setup(config, build.card(config.model), config.cache)
    translator = build.translator(config, setup)
    source, target = setup.request.source, setup.request.target
    blocks = decoded_blocks(sys.stdin.fileno())
    display: Display = PlainDisplay()
    with ExitStack() as stack:
        if sys.stdout.isatty():
            display = terminal = stack.enter_context(TerminalDisplay(source, target))
            if sys.stdin.isatty():
                blocks = stack.enter_context(keyboard(blocks, source.unit, terminal))
                terminal.warn(f"type {source.name}; Enter ends a sentence and Ctrl-D quits")
        failures = LiveLines(translator, Inbox(fragments(blocks, "the input")), display).run()
    if failures:
        raise InputError(f"{failures} line(s) could not be translated in full")
