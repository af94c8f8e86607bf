"""simuleval --agent-class simulmask.SimulEvalAgent --settings policy.k=3 target_lang=fr ..."""

import re
from argparse import ArgumentParser, Namespace
from typing import Any

from simuleval.agents import TextToTextAgent
from simuleval.agents.actions import ReadAction, WriteAction

from simulmask.cli import build
from simulmask.cli.embedded import embedded_config
from simulmask.cli.main import errors_in_a_line
from simulmask.decoding.results import Event, Written
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError
from simulmask.text.units import Unit


class SimulEvalAgent(TextToTextAgent):
    """SimulEval cuts every write into words, so a word is held until it is known to be whole."""

    def __init__(self, args: Namespace) -> None:
        with errors_in_a_line("translate"):
            config = embedded_config(args.settings, "SimulEval")
            if config.segment or config.tail is not None:
                raise InputError("SimulEval takes final sentences: leave out segment and tail")
            self.translator = build.translator(config, build.setup(config, config.cache))
        self._stream: Stream = self.translator.open()
        super().__init__(args)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument(
            "--settings", nargs="*", default=[], metavar="KEY=VALUE", help="of simulmask translate"
        )

    def reset(self) -> None:
        super().reset()
        self._stream.cancel()
        self._stream = self.translator.open(on_event=self._listen)
        self._words_fed, self._unsent = 0, ""

    def _listen(self, event: Event) -> None:
        if isinstance(event, Written):
            self._unsent += event.text

    def policy(self) -> Any:
        stream, states = self._stream, self.states
        for word in states.source[self._words_fed :]:
            stream.source.feed(f"{word} ")
        self._words_fed = len(states.source)
        if states.source_finished:
            stream.source.close()
        while self.translator.step():
            pass
        if stream.error:
            raise stream.error

        text = self._unsent
        if self.translator.setup.request.target.unit is Unit.WORD and not stream.last_word_is_whole:
            text = re.sub(r"\S+$", "", text)
        self._unsent = self._unsent[len(text) :]
        if text.strip() or states.source_finished:
            return WriteAction(text.strip(), finished=states.source_finished)
        return ReadAction()
