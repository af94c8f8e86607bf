"""simuleval --agent-class simulmask.SimulEvalAgent --settings policy.k=3 target_lang=fr ..."""

import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from simuleval.agents import TextToTextAgent
from simuleval.agents.actions import ReadAction, WriteAction

from simulmask.cli import build
from simulmask.cli.composing import embedded_config
from simulmask.cli.main import errors_in_a_line
from simulmask.config.commands import TranslateConfig
from simulmask.decoding.results import Event, Written
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.text.units import Unit


class SimulEvalAgent(TextToTextAgent):
    """SimulEval cuts every write into words, so a word is held until it is known to be whole."""

    def __init__(self, args: Namespace) -> None:
        with errors_in_a_line("translate"):
            config = embedded_config(args.settings, "SimulEval")
            if config.segment or config.tail is not None:
                raise InputError("SimulEval takes final sentences: leave out segment and tail")
            config = _with_flags(config, args)
            self.translator = build.translator(config, build.setup(config, config.cache))
        self._stream: Stream = self.translator.open()
        super().__init__(args)
        self.device = str(self.translator.device)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument(
            "--settings", nargs="*", default=[], metavar="KEY=VALUE", help="of simulmask translate"
        )
        parser.set_defaults(device="auto")  # or `--device cpu` could not be told from no flag

    def to(self, device: str, fp16: bool = False) -> None:
        """The model stays as it was loaded, so anything else is refused."""
        # With --system-dir, SimulEval passes its own default whatever the agent was built with.
        is_default = device == "auto" or (device == "cpu" and vars(self.args).get("system_dir"))
        own, dtype = self.translator.device, self.translator.dtype
        with errors_in_a_line("translate"):
            if not (is_default or choose_device(device) == own) or (fp16 and dtype != "float16"):
                raise InputError(
                    f"the model is loaded on {own} as {dtype}, and cannot be moved: "
                    "build the agent with --device and --dtype"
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
        if self.translator.setup.task.target.unit is Unit.WORD and not stream.last_word_is_whole:
            text = re.sub(r"\S+$", "", text)
        self._unsent = self._unsent[len(text) :]
        if text.strip() or states.source_finished:
            return WriteAction(text.strip(), finished=states.source_finished)
        return ReadAction()


def _with_flags(config: TranslateConfig, args: Namespace) -> TranslateConfig:
    """SimulEval calls `to` only once the model has loaded, and with defaults for absent flags."""
    flags, model = vars(args), config.model
    if (device := flags.get("device", "auto")) != "auto":
        if model.device_map:
            raise InputError("--device contradicts model.device_map: leave one out")
        if config.device != "auto" and choose_device(config.device) != choose_device(device):
            raise InputError(f"--device {device} contradicts device={config.device}")
        config = replace(config, device=device)
    if dtype := "fp16" if flags.get("fp16") else flags.get("dtype"):
        place = choose_device(config.device)
        if model.dtype != "auto" and choose_dtype(model.dtype, place) != choose_dtype(dtype, place):
            raise InputError(f"SimulEval's {dtype} contradicts model.dtype={model.dtype}")
        config = replace(config, model=replace(model, dtype=dtype))
    return config
