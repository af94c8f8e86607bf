"""NVIDIA's Nemotron transducers, which were trained to stream: no frame is encoded twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.models.loading import explained
from simulmask.speech.committing import ANCHORS, Hypothesis, Margin
from simulmask.speech.conformer import CachedConformer, ConformerCache, Piece
from simulmask.speech.heads import TransducerHead
from simulmask.speech.mel import MelStream
from simulmask.speech.nemo import NemoRecogniser
from simulmask.speech.recogniser import Recording
from simulmask.speech.spelling import Token, by_word, timed_words
from simulmask.speech.stepping import LONGEST_PASS, NewSound
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText

_CLASSES = {
    "nemotron_asr_streaming": "NemotronAsrStreamingForRNNT",
    "nemotron3_5_asr": "Nemotron3_5AsrForRNNT",
}


@dataclass
class _Memory:
    mel: MelStream
    prompt: int | None  # the language, for a model that is told it
    cache: ConformerCache = field(default_factory=ConformerCache)
    encoded: int = 0  # frames
    tokens: list[Token] = field(default_factory=list)  # the latest that were found in those
    search: Any = None  # the head's state after them


class _Parts(NamedTuple):
    encoder: CachedConformer
    prompt_projector: Any
    head: TransducerHead


@dataclass(frozen=True, kw_only=True)
class Nemotron(NemoRecogniser[_Memory]):
    """The `Recogniser` for Nemotron's streaming models. A word is final once the next begins."""

    model: str = setting("nvidia/nemotron-speech-streaming-en-0.6b", "a hub id or a folder")
    commit: str = setting("margin", "the rule for a word that none follows", among=("margin",))
    lookahead: int | None = setting(None, "a chunk's frames, less one; null: the model's", least=0)

    def check(self, language: Language) -> None:
        if (kind := self.config.model_type) not in _CLASSES:
            raise InputError(f"recogniser.model must be a streaming Nemotron model, not {kind}")
        super().check(language)
        if self._chunk - 1 not in (known := self._processor.supported_num_lookahead_tokens):
            raise InputError(f"recogniser.lookahead must be one of {known} for {self.model}")
        self._prompt(language)

    def new_memory(self, recording: Recording) -> _Memory:
        self.check(recording.language)
        return _Memory(MelStream(self.mel_settings), self._prompt(recording.language))

    def hear(self, sounds: Sequence[NewSound[_Memory]]) -> list[list[TimedText]]:
        encoder = self.network.encoder
        with torch.inference_mode():
            due = [(sound.memory, piece) for sound in sounds if (piece := self._piece(sound))]
            encoded = encoder.encode([piece for _, piece in due]) if due else []
            for (memory, _), frames in zip(due, encoded, strict=True):
                self._search(memory, frames)
        return list(map(self._final_words, sounds))

    def open_words(self, memory: _Memory) -> int:
        return 0

    def _piece(self, sound: NewSound[_Memory]) -> Piece | None:
        """The chunks that are newly whole. A frame ends with the first mel frame of its own."""
        memory, config = sound.memory, self.config.encoder_config
        memory.mel.extend(sound.samples, is_last=sound.is_last)
        whole = ceil(memory.mel.count / config.subsampling_factor) // self._chunk * self._chunk
        if whole == memory.encoded and not (sound.is_last and memory.mel.count):
            return None
        overlap = min(memory.encoded, config.subsampling_conv_kernel_size - 1)
        features = memory.mel.raw_since((memory.encoded - overlap) * config.subsampling_factor)
        frames = self.network.encoder.embed(features)[overlap:]
        frames = frames if sound.is_last else frames[: whole - memory.encoded]
        return Piece(memory.cache, frames, len(frames)) if len(frames) else None

    def _search(self, memory: _Memory, frames: Tensor) -> None:
        if memory.prompt is not None:
            one_hot = frames.new_zeros(len(frames), self.config.num_prompts)
            one_hot[:, memory.prompt] = 1
            frames = self.network.prompt_projector(torch.cat([frames, one_hot], 1))
        kept = [token for word in by_word(memory.tokens)[-2 * ANCHORS :] for token in word]
        new, memory.search = self.network.head.search(frames, memory.encoded, memory.search)
        memory.tokens = kept + new
        memory.encoded += len(frames)

    def _final_words(self, sound: NewSound[_Memory]) -> list[TimedText]:
        words = timed_words(sound.memory.tokens, self.frame_seconds)
        # The last word may go on in sound that waits for its chunk, so that counts for nothing.
        heard = Hypothesis(words, sound.memory.encoded * self.frame_seconds)
        is_over = sound.is_last or Margin(self.margin).sure(heard, []) == len(words)
        return words if is_over else words[:-1]

    def _prompt(self, language: Language) -> int | None:
        if (prompts := getattr(self._processor, "prompt_dictionary", None)) is None:
            return None
        if not (code := language.match(prompts)):
            raise InputError(f"{self.model} has no prompt for {language.name}")
        return prompts[code]

    @property
    def _chunk(self) -> int:
        own = self._processor.default_num_lookahead_tokens
        return 1 + (own if self.lookahead is None else self.lookahead)

    @cached_property
    def _processor(self) -> Any:
        with explained(self.path):
            return transformers.AutoProcessor.from_pretrained(self.path, trust_remote_code=False)

    def make_network(self) -> _Parts:
        model = self.read_weights(getattr(transformers, _CLASSES[self.config.model_type]))
        kept = (self.config.encoder_config.sliding_window - 1) // self._chunk * self._chunk
        longest = self.frames_in(LONGEST_PASS + 1) + self._chunk
        encoder = CachedConformer(model.encoder, kept, longest, self._chunk)
        head = TransducerHead(model, self.texts, self.term_bias(), restarts=False)
        self.pack(model)
        return _Parts(encoder, getattr(model, "prompt_projector", None), head)
