"""NVIDIA's Parakeet models, which were trained on whole utterances, as a streaming recogniser."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.speech.committing import LONGEST_MARGIN
from simulmask.speech.conformer import CachedConformer, ConformerCache, Piece
from simulmask.speech.gate import Gate, VoiceGate
from simulmask.speech.heads import CtcHead, TransducerHead
from simulmask.speech.mel import MelStream
from simulmask.speech.nemo import NemoRecogniser
from simulmask.speech.recogniser import Recording
from simulmask.speech.spelling import Token, by_word, timed_words
from simulmask.speech.stepping import LONGEST_PASS, NewSound
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText

_CLASSES = {f"parakeet_{kind.lower()}": f"ParakeetFor{kind}" for kind in ("TDT", "RNNT", "CTC")}
_WORDS_KEPT = LONGEST_MARGIN + 2  # seconds
# At first the features' scale and the language are unsure. For so many seconds:
_FIRST_UNHEARD = 1.5  # nothing is encoded
_FIRST_UNSETTLED = 3.0  # all is encoded again


@dataclass
class _Memory:
    gate: Gate
    mel: MelStream
    cache: ConformerCache = field(default_factory=ConformerCache)
    encoded: int = 0  # mel frames
    settled: int = 0  # frames, which are never encoded again
    tokens: list[Token] = field(default_factory=list)  # the latest that were found in those
    search: Any = None  # the head's state after them
    tentative: list[Token] = field(default_factory=list)  # found in the other frames


class _Parts(NamedTuple):
    encoder: CachedConformer
    head: CtcHead | TransducerHead


@dataclass(frozen=True, kw_only=True)
class Parakeet(NemoRecogniser[_Memory]):
    """The `Recogniser` for Parakeet TDT, RNN-T and CTC models."""

    model: str = setting("nvidia/parakeet-tdt-0.6b-v3", "a hub id or a folder")
    right_context: float = setting(1.28, "seconds that are encoded again", least=0, most=8)
    left_context: float = setting(
        8.0, "seconds before those that are attended to", least=0, most=60
    )
    blank_penalty: float = setting(2.0, "against leaving out a voice's words", least=0)
    detect_voice: bool = setting(True, "keep sound without a voice from the model")

    def check(self, language: Language) -> None:
        if (kind := self.config.model_type) not in _CLASSES:
            raise InputError(f"recogniser.model must be a Parakeet model, not {kind}")
        super().check(language)

    def new_memory(self, recording: Recording) -> _Memory:
        self.check(recording.language)
        return _Memory(VoiceGate() if self.detect_voice else Gate(), MelStream(self.mel_settings))

    def hear(self, sounds: Sequence[NewSound[_Memory]]) -> list[list[TimedText]]:
        encoder = self.network.encoder
        with torch.inference_mode():
            due = [(sound.memory, piece) for sound in sounds if (piece := self._piece(sound))]
            encoded = encoder.encode([piece for _, piece in due]) if due else []
            for (memory, piece), frames in zip(due, encoded, strict=True):
                self._search(memory, frames, piece.settling)
        return [self._words(sound.memory) for sound in sounds]

    def _piece(self, sound: NewSound[_Memory]) -> Piece | None:
        memory, factor = sound.memory, self.config.encoder_config.subsampling_factor
        admitted = memory.gate.admit(sound.samples, is_last=sound.is_last)
        memory.mel.extend(admitted, is_last=sound.is_last)
        whole, is_new = memory.mel.count // factor, memory.mel.count > memory.encoded
        if not is_new or (whole < self.frames_in(_FIRST_UNHEARD) and not sound.is_last):
            return None
        overlap, memory.encoded = min(memory.settled, 1), memory.mel.count
        features = memory.mel.since((memory.settled - overlap) * factor)
        is_begun = whole >= self.frames_in(_FIRST_UNSETTLED)
        ripe = whole - self.frames_in(self.right_context) if is_begun else 0
        frames = self.network.encoder.embed(features)[overlap:]
        return Piece(memory.cache, frames, max(ripe - memory.settled, 0))

    def _search(self, memory: _Memory, frames: Tensor, settling: int) -> None:
        def penalty(frame: int) -> float:  # in a pause it would bring out words that nobody said
            return self.blank_penalty * memory.gate.has_voice(frame * self.frame_seconds)

        head, oldest = self.network.head, memory.settled - self.frames_in(_WORDS_KEPT)
        kept = [token for word in by_word(memory.tokens) if word[-1].end > oldest for token in word]
        new, memory.search = head.search(frames[:settling], memory.settled, memory.search, penalty)
        memory.tokens = kept + new
        memory.settled += settling
        memory.tentative, _ = head.search(frames[settling:], memory.settled, memory.search, penalty)

    def _words(self, memory: _Memory) -> list[TimedText]:
        words = timed_words(memory.tokens + memory.tentative, self.frame_seconds)
        return list(map(memory.gate.placed, words))

    def make_network(self) -> _Parts:
        model = self.read_weights(getattr(transformers, _CLASSES[self.config.model_type]))
        longest = self.frames_in(LONGEST_PASS + max(self.right_context, _FIRST_UNSETTLED) + 3)
        encoder = CachedConformer(model.encoder, self.frames_in(self.left_context), longest)
        head = (
            CtcHead(model, self.texts)
            if hasattr(model, "ctc_head")
            else TransducerHead(model, self.texts, self.term_bias())
        )
        self.pack(model)
        return _Parts(encoder, head)
