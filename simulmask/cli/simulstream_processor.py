"""A system for simulstream, the tool that IWSLT's simultaneous track is run with."""

import re
import shlex
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

from simulstream.server.speech_processors import SpeechProcessor
from simulstream.server.speech_processors.incremental_output import IncrementalOutput

from simulmask.cli import build
from simulmask.cli.composing import embedded_config
from simulmask.cli.main import errors_in_a_line
from simulmask.cli.output import complain
from simulmask.cli.overrides import quoted
from simulmask.config.commands import TranslateConfig
from simulmask.decoding.results import Finished
from simulmask.errors import InputError, summary
from simulmask.evaluation.hearing import Hearing
from simulmask.media.audio import RATE, Samples
from simulmask.models.setup import Setup
from simulmask.runs.simulstream_log import SPACE_MARK
from simulmask.speech.recogniser import Recogniser, Recording
from simulmask.talks.talk import Talk
from simulmask.text.languages import Language
from simulmask.text.revisions import Revision
from simulmask.text.units import Unit
from simulmask.translator import Translator

_UNITS = {Unit.WORD: re.compile(r" ?\S+"), Unit.CHARACTER: re.compile(r" ?\S")}


class _System(NamedTuple):
    config: TranslateConfig
    translator: Translator
    recogniser: Callable[[str], Recogniser]  # for a language's code, on which the default depends


class SimulstreamProcessor(SpeechProcessor):
    """Speech translation as a simulstream `SpeechProcessor`.

    Its config takes `speech_chunk_size`, and in `settings` those of `simulmask translate`. Tokens
    are words, with `▁` for a space. With a `tail`, they may be deleted again.
    """

    _systems: ClassVar[dict[tuple[str, ...], _System]] = {}
    _lock = Lock()  # a server's processors share the models, each on a thread of its own

    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__(config)
        self._system = self.load_model(config)
        self._languages: dict[str, str] = {}
        self._writer: _Writer | None = None

    @classmethod
    def load_model(cls, config: SimpleNamespace) -> _System:
        with cls._lock, errors_in_a_line("translate"):
            if (arguments := _arguments(config)) not in cls._systems:
                own = embedded_config(arguments, "simulstream")
                setup = build.setup(own, own.cache, has_sound=True)
                recogniser = lru_cache(2)(partial(_recogniser, own, setup))
                recogniser(setup.task.source.code)
                cls._systems[arguments] = _System(own, build.translator(own, setup), recogniser)
            return cls._systems[arguments]

    @property
    def speech_chunk_size(self) -> float:
        return getattr(self.config, "speech_chunk_size", self._system.config.speech.step)

    def set_source_language(self, language: str) -> None:
        self._set_language("source_lang", language)

    def set_target_language(self, language: str) -> None:
        self._set_language("target_lang", language)

    def process_chunk(self, waveform: Samples) -> IncrementalOutput:
        return self._output(waveform)

    def end_of_stream(self) -> IncrementalOutput:
        return self._output(None)

    def tokens_to_string(self, tokens: list[str]) -> str:
        return "".join(tokens).replace(SPACE_MARK, " ")

    def clear(self) -> None:
        with self._lock:
            if self._writer:
                self._writer.talk.cancel()
        self._languages, self._writer = {}, None

    def _set_language(self, name: str, code: str) -> None:
        if self._writer and self._languages.get(name) != code:
            raise InputError("a language cannot change in the middle of a recording")
        self._languages[name] = code

    def _output(self, sound: Samples | None) -> IncrementalOutput:
        with self._lock:
            self._writer = self._writer or _Writer(self._system, self._languages)
            added, deleted = self._writer.hear(sound)
        is_last = sound is not None and len(sound) < int(RATE * self.speech_chunk_size)
        if is_last and not added and self._writer.tokens:
            # simulstream 1.0 merges this output with the end's, and if it adds no token here,
            # forgets what is deleted there.
            self._writer.tokens[-1] += (added := [""])
        text = self.tokens_to_string
        return IncrementalOutput(added, text(added), deleted, text(deleted))


class _Writer:
    """One recording's captions, as tokens."""

    def __init__(self, system: _System, languages: dict[str, str]) -> None:
        segmenter = build.segmenter(system.config, is_timed=True)
        source, target = map(languages.get, ("source_lang", "target_lang"))
        self.talk = Talk(
            system.translator, segmenter, at_once=1, source_lang=source, target_lang=target
        )
        self.tokens: list[list[str]] = []  # per word shown
        task = self.talk.setup.task
        listener = system.recogniser(task.source.code).listener(Recording(task.source))
        self._hearing = Hearing(listener, self.talk)
        self._units = _UNITS[task.target.unit]

    def hear(self, sound: Samples | None) -> tuple[list[str], list[str]]:
        """The tokens added and deleted. None ends the recording."""
        for event in self._hearing.hear(sound):
            if isinstance(event, Finished) and event.translation.error:
                complain(
                    f"sentence {event.sentence + 1} failed: {summary(event.translation.error)}"
                )
        revision = self._hearing.captions.refresh()
        return self._apply(revision) if revision else ([], [])

    def _apply(self, revision: Revision) -> tuple[list[str], list[str]]:
        kept = revision["kept"]
        old = [token for word in self.tokens[kept:] for token in word]
        new = [[unit.replace(" ", SPACE_MARK)] for unit in self._units.findall(revision["added"])]
        added = [token for (token,) in new]
        if old and not revision["erased"]:  # the last word has grown
            added[0] = added[0][len("".join(old)) :]
            new[0], old = [*old, added[0]], []
        self.tokens[kept:] = new
        return added, old


def _recogniser(config: TranslateConfig, setup: Setup, code: str) -> Recogniser:
    source = Language.from_code(code)
    (recogniser := build.recogniser(config, setup.amended(source=source))).load(source)
    return recogniser


def _arguments(config: SimpleNamespace) -> tuple[str, ...]:
    if unknown := vars(config).keys() - {"type", "speech_chunk_size", "settings"}:
        raise InputError(f"the processor takes no {min(unknown)}: put KEY=VALUE under settings")
    given = getattr(config, "settings", None) or []
    settings = shlex.split(given) if isinstance(given, str) else given
    if not (isinstance(settings, list) and all(isinstance(typed, str) for typed in settings)):
        raise InputError("the processor's settings must be a list of KEY=VALUE")
    size = getattr(config, "speech_chunk_size", None)
    return (*[f"speech.step={size}"] * (size is not None), *map(_as_override, settings))


def _as_override(typed: str) -> str:
    """Only Hydra's command line knows the flag."""
    flag, _, folder = typed.partition("=")
    if flag != "--config-dir":
        return typed
    if not (path := Path(folder).expanduser().resolve()).is_dir():
        raise InputError(f"--config-dir={folder} is not a folder")
    return f"hydra.searchpath=[{quoted(f'file://{path}')}]"
