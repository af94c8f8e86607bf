"""Whisper as a recogniser, and the text that biases it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from simulmask.config.speech import Commit, SpeechOptions
from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.files import read_text
from simulmask.models.loading import ModelCard, load_weights
from simulmask.models.weights import Weights
from simulmask.models.whisper import start_tokens
from simulmask.speech.committing import LONGEST_MARGIN
from simulmask.speech.pretrained import PretrainedRecogniser, chosen_weights
from simulmask.speech.recogniser import Recording
from simulmask.speech.stepping import NewSound
from simulmask.speech.transcriber import Transcriber
from simulmask.speech.whisper_pass import Passes
from simulmask.speech.whisper_tokens import WhisperTokens
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText


@dataclass(frozen=True, kw_only=True)
class StreamingWhisper(PretrainedRecogniser[Transcriber]):
    """The `Recogniser` that the `speech` settings describe."""

    options: SpeechOptions = setting(SpeechOptions)

    @classmethod
    def of(cls, options: SpeechOptions, device: str = "auto", terms: Sequence[str] = ()) -> Self:
        agrees = options.commit == Commit.AGREEMENT
        return cls(
            options=options,
            model=options.whisper,
            weights=options.weights,
            step=options.step,
            commit="agreement" if agrees else "margin",
            margin=LONGEST_MARGIN if agrees else options.margin,
            device=device,
            terms=terms,
        )

    def check(self, language: Language) -> None:
        if (kind := self.config.model_type) != "whisper":
            way_out = "; for Parakeet or a CTC model, set recogniser and recogniser.model"
            raise InputError(f"speech.model must be a Whisper model, not {kind}{way_out}")
        chosen_weights(self.weights, self.device)

    def new_memory(self, recording: Recording) -> Transcriber:
        self.check(language := recording.language)
        terms = ", ".join(dict.fromkeys(self.terms)) + "." * bool(self.terms)
        prompt = self.tokens.prompt(f"{self.options.prompt or ''} {terms} {self._about(recording)}")
        start = *prompt, *start_tokens(self.config, self._card.tokenizer, language, language)
        return Transcriber(start, self.options.pause, self.options.window, self.step)

    def hear(self, sounds: Sequence[NewSound[Transcriber]]) -> list[list[TimedText]]:
        """A recording may ask for several passes in turn. Those that wait go together."""
        hearings = [sound.memory.hear(sound.samples, is_last=sound.is_last) for sound in sounds]
        heard: list[list[TimedText]] = [[] for _ in sounds]
        answers: dict[int, Any] = dict.fromkeys(range(len(sounds)))
        while answers:
            asked = {}
            for index, answer in answers.items():
                try:
                    asked[index] = hearings[index].send(answer)
                except StopIteration as end:
                    heard[index] = end.value
            answers = dict(zip(asked, self.network(list(asked.values())), strict=True))
        return heard

    def open_words(self, memory: Transcriber) -> int:
        return len(memory.tentative)

    def take_committed(self, memory: Transcriber, left: int) -> None:
        memory.commit(left)

    def make_network(self) -> Passes:
        weights = chosen_weights(self.weights, self.device)
        dtype = "float32" if weights == Weights.INT8 else "auto"
        model = load_weights(
            self.path, self._card, device=self.device, dtype=dtype, weights=weights
        )
        return Passes(model, self.tokens)

    @cached_property
    def tokens(self) -> WhisperTokens:
        return WhisperTokens(self._card)

    @cached_property
    def _card(self) -> ModelCard:
        return ModelCard.load(self.path)

    def _about(self, recording: Recording) -> str:
        if not self.options.prompt_file:
            return ""
        if (path := Path(self.options.prompt_file).expanduser()).is_dir():
            if recording.path is None:
                raise InputError("this sound has no name, so speech.prompt_file must be one file")
            path /= f"{Path(recording.path).stem}.txt"
        return read_text(path)
