"""Whisper as a recogniser, and the text that biases it."""

from collections.abc import Sequence
from pathlib import Path

from simulmask.config.speech import Commit, SpeechOptions
from simulmask.errors import InputError
from simulmask.files import read_text
from simulmask.speech.recogniser import Listener, Recogniser, Recording
from simulmask.speech.transcriber import Transcriber
from simulmask.speech.whisper import Whisper
from simulmask.text.languages import Language


class StreamingWhisper(Recogniser):
    """The default `Recogniser`. `terms` are names and words that it should expect."""

    def __init__(
        self, options: SpeechOptions, device: str = "auto", terms: Sequence[str] = ()
    ) -> None:
        self._options, self._device = options, device
        self._terms = ", ".join(dict.fromkeys(terms)) + "." * bool(terms)
        self._latest: dict[Language, Whisper] = {}

    def load(self, language: Language) -> None:
        self._whisper(language).load()

    def listener(self, recording: Recording) -> Listener:
        whisper = self._whisper(recording.language)
        parts = self._options.prompt or "", self._terms, self._about(recording)
        return Transcriber(whisper, self._options, whisper.prompt_ids(" ".join(parts)))

    def _whisper(self, language: Language) -> Whisper:
        if language not in self._latest:
            watches = self._options.commit == Commit.ATTENTION
            self._latest = {language: Whisper(self._options.model, language, self._device, watches)}
        return self._latest[language]

    def _about(self, recording: Recording) -> str:
        if not self._options.prompt_file:
            return ""
        if (path := Path(self._options.prompt_file).expanduser()).is_dir():
            if recording.path is None:
                raise InputError("this sound has no name, so speech.prompt_file must be one file")
            path /= f"{Path(recording.path).stem}.txt"
        return read_text(path)
