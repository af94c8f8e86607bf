"""Any CTC model, such as wav2vec2, as a recogniser: each step hears the last few seconds anew."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import MODEL_FOR_CTC_MAPPING, AutoFeatureExtractor, AutoModelForCTC

from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.media.audio import RATE, Samples
from simulmask.models.loading import explained
from simulmask.speech.heads import ctc_tokens
from simulmask.speech.pretrained import PretrainedRecogniser
from simulmask.speech.recogniser import Recording
from simulmask.speech.spelling import timed_words
from simulmask.speech.stepping import NewSound
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText

_SHORTEST = 0.1  # seconds; the convolutions need some


@dataclass
class _Window:
    sound: Samples = field(default_factory=lambda: np.zeros(0, np.float32))
    dropped: int = 0  # samples before it


@dataclass(frozen=True, kw_only=True)
class CtcWindow(PretrainedRecogniser[_Window]):
    """The `Recogniser` for any model that `AutoModelForCTC` loads."""

    is_batched = False  # padding would change what wav2vec2 hears

    model: str = setting("facebook/wav2vec2-base-960h", "a hub id or a folder")
    left_context: float = setting(3.0, "seconds heard again, before the margin", least=2, most=30)

    def check(self, language: Language) -> None:
        if type(self.config) not in MODEL_FOR_CTC_MAPPING:
            raise InputError(f"recogniser.model must be a CTC model, not {self.config.model_type}")
        if (rate := self._extractor.sampling_rate) != RATE:
            raise InputError(f"{self.model} takes sound at {rate} Hz, and only {RATE} will do")
        super().check(language)

    def new_memory(self, recording: Recording) -> _Window:
        self.check(recording.language)
        return _Window()

    def hear(self, sounds: Sequence[NewSound[_Window]]) -> list[list[TimedText]]:
        return [self._words(sound.memory, sound.samples) for sound in sounds]

    def _words(self, window: _Window, samples: Samples) -> list[TimedText]:
        stale = max(len(window.sound) - round((self.left_context + self.margin) * RATE), 0)
        window.sound = np.concatenate([window.sound[stale:], samples])
        window.dropped += stale
        if (seconds := len(window.sound) / RATE) < _SHORTEST:
            return []
        network = self.network
        inputs = self._extractor(window.sound, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            ids = network(**inputs.to(network.device)).logits[0].argmax(-1).tolist()
        return timed_words(ctc_tokens(ids, self.texts), seconds / len(ids), window.dropped / RATE)

    @cached_property
    def _extractor(self) -> Any:
        with explained(self.path):
            return AutoFeatureExtractor.from_pretrained(self.path, trust_remote_code=False)

    def make_network(self) -> Any:
        network = self.read_weights(AutoModelForCTC)
        # WavLM's attention reads its layers' weights itself, and packing hides them.
        if self.config.model_type != "wavlm":
            self.pack(network)
        return network
