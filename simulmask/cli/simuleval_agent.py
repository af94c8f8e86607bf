"""simuleval --agent-class simulmask.SimulEvalAgent --settings policy.k=3 target_lang=fr ..."""

import re
from argparse import ArgumentParser, Namespace
from typing import Any, cast

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from simuleval.agents import TextToTextAgent
from simuleval.agents.actions import ReadAction, WriteAction

from simulmask.cli import build
from simulmask.cli.conf_folder import CONFIG_DIR
from simulmask.cli.main import errors_in_a_line
from simulmask.cli.output import warn
from simulmask.cli.overrides import quote_text_values, unread_settings
from simulmask.cli.schema import InputConfig, TranslateConfig
from simulmask.decoding.results import Event, Written
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError
from simulmask.text.units import Unit


class SimulEvalAgent(TextToTextAgent):
    """SimulEval cuts every write into words, so a word is held until it is known to be whole."""

    def __init__(self, args: Namespace) -> None:
        with (
            errors_in_a_line("translate"),
            initialize_config_dir(str(CONFIG_DIR), version_base="1.3"),
        ):
            settings = compose("translate", quote_text_values(args.settings, TranslateConfig))
            for warning in unread_settings(settings, TranslateConfig):
                warn(warning)
            config = cast(TranslateConfig, OmegaConf.to_object(settings))
            build.check_settings(config)
            if config.segment or config.output or config.data != InputConfig():
                raise InputError("SimulEval reads and writes: leave out data, segment and output")
            setup = build.setup(config, config.cache)
            self.translator = build.translator(config, setup)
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
