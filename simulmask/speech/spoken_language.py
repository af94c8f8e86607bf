"""The language of a recording, by Whisper's language token on its first speech."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoFeatureExtractor, WhisperForConditionalGeneration

from simulmask.errors import InputError
from simulmask.media.audio import RATE, Samples, audio_blocks
from simulmask.models.hardware import choose_device
from simulmask.models.loading import explained
from simulmask.speech.voice import Voice
from simulmask.text.languages import Language

_RECORDINGS = 3  # that are heard, of a corpus

# In seconds.
_BLOCK = 0.5
_LEAST_SPEECH, _ENOUGH_SPEECH = 2.0, 10.0
_SEARCHED = 600.0  # for speech

_CLEAR = 0.9  # a chance


def another_spoken_language(
    recordings: Sequence[str], assumed: Language, model: str, device: str = "auto"
) -> Language | None:
    """The one that most of them are clearly in, unless it is `assumed`."""
    distinct = list(dict.fromkeys(recordings))
    spread = distinct[:: max(len(distinct) // _RECORDINGS, 1)][:_RECORDINGS]
    judge = _Judge(model, device)
    speeches = (_first_speech(audio_blocks(name, _BLOCK)) for name in spread)
    codes = [judge.other_code(speech, assumed) for speech in speeches if speech is not None]
    found = next((code for code in codes if code and 2 * codes.count(code) > len(codes)), None)
    return Language.from_code(found) if found else None


def _first_speech(blocks: Iterable[Samples]) -> Samples | None:
    """The first blocks that have a voice in them. None if that is too little to judge by."""
    voice, kept, fed, spoken = Voice(), [], 0, 0.0
    with suppress(InputError):  # damage is reported when the translation gets there
        for block in blocks:
            voice.feed(block)
            fed += len(block)
            before, spoken = spoken, voice.seconds_before(fed)
            kept += [block] * (spoken > before)
            if spoken >= _ENOUGH_SPEECH or fed >= _SEARCHED * RATE:
                break
    return np.concatenate(kept) if spoken >= _LEAST_SPEECH else None


class _Judge:
    def __init__(self, name: str, device: str) -> None:
        self._name, self._device = name, choose_device(device)

    def other_code(self, speech: Samples, assumed: Language) -> str | None:
        clear = (code for code, chance in self.chances(speech).items() if chance >= _CLEAR)
        return next((code for code in clear if code != assumed.base_code), None)

    @torch.no_grad()
    def chances(self, speech: Samples) -> dict[str, float]:
        """By code. It is empty if the model tells no languages apart."""
        rules = self._model and self._model.generation_config
        if not (marks := getattr(rules, "lang_to_id", None)):
            return {}
        extractor = AutoFeatureExtractor.from_pretrained(self._name, trust_remote_code=False)
        features = extractor(speech, sampling_rate=RATE, return_tensors="pt").input_features
        start = torch.tensor([[rules.decoder_start_token_id]], device=self._device)
        logits = self._model(features.to(self._device), decoder_input_ids=start).logits[0, 0]
        chances = logits[list(marks.values())].softmax(0).tolist()
        return {mark.strip("<|>"): chance for mark, chance in zip(marks, chances, strict=True)}

    @cached_property
    def _model(self) -> Any:
        with explained(self._name):
            config = AutoConfig.from_pretrained(self._name, trust_remote_code=False)
            if config.model_type != "whisper":
                return None
            model: Any = WhisperForConditionalGeneration.from_pretrained(
                self._name, dtype="float32"
            )
        return model.to(self._device).eval()
