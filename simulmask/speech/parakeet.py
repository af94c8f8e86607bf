"""NVIDIA's Parakeet models, which were trained on whole utterances, as a streaming recogniser."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.media.audio import RATE
from simulmask.models.loading import explained
from simulmask.speech.committing import LONGEST_MARGIN
from simulmask.speech.conformer import CachedConformer, ConformerCache, Piece
from simulmask.speech.heads import CtcHead, TransducerHead
from simulmask.speech.mel import MelStream
from simulmask.speech.pretrained import PretrainedRecogniser
from simulmask.speech.recogniser import Recording
from simulmask.speech.spelling import Token, by_word, timed_words
from simulmask.speech.stepping import LONGEST_PASS, NewSound
from simulmask.speech.terms import TermBias
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText

_CLASSES = {f"parakeet_{kind.lower()}": f"ParakeetFor{kind}" for kind in ("TDT", "RNNT", "CTC")}
_WORDS_KEPT = LONGEST_MARGIN + 2  # seconds


@dataclass
class _Memory:
    mel: MelStream
    cache: ConformerCache = field(default_factory=ConformerCache)
    settled: int = 0  # frames, which are never encoded again
    tokens: list[Token] = field(default_factory=list)  # the latest that were found in those
    search: Any = None  # the head's state after them


class _Parts(NamedTuple):
    encoder: CachedConformer
    head: CtcHead | TransducerHead


@dataclass(frozen=True, kw_only=True)
class Parakeet(PretrainedRecogniser[_Memory]):
    """The `Recogniser` for Parakeet TDT, RNN-T and CTC models."""

    model: str = setting("nvidia/parakeet-tdt-0.6b-v3", "a hub id or a folder")
    right_context: float = setting(1.28, "seconds that are encoded again", least=0, most=8)
    left_context: float = setting(
        8.0, "seconds before those that are attended to", least=0, most=60
    )
    boost: float = setting(4.0, "for the tokens of `terms`, in a transducer", least=0)

    def check(self, language: Language) -> None:
        if (kind := self.config.model_type) not in _CLASSES:
            raise InputError(f"recogniser.model must be a Parakeet model, not {kind}")
        super().check(language)

    def new_memory(self, recording: Recording) -> _Memory:
        self.check(recording.language)
        return _Memory(MelStream(self._mel_settings))

    def hear(self, sounds: Sequence[NewSound[_Memory]]) -> list[list[TimedText]]:
        encoder = self.network.encoder
        with torch.inference_mode():
            pieces = {
                index: piece for index, sound in enumerate(sounds) if (piece := self._piece(sound))
            }
            encoded = encoder.encode(list(pieces.values())) if pieces else []
            heard = [sound.memory.tokens for sound in sounds]
            for (index, piece), frames in zip(pieces.items(), encoded, strict=True):
                heard[index] = self._search(sounds[index].memory, frames, piece.settling)
        return [timed_words(tokens, self._frame_seconds) for tokens in heard]

    def _piece(self, sound: NewSound[_Memory]) -> Piece | None:
        memory, factor = sound.memory, self.config.encoder_config.subsampling_factor
        memory.mel.extend(sound.samples, is_last=sound.is_last)
        if memory.mel.count <= memory.settled * factor:
            return None
        overlap = min(memory.settled, 1)
        features = memory.mel.since((memory.settled - overlap) * factor)
        ripe = memory.mel.count // factor - self._frames(self.right_context)
        frames = self.network.encoder.embed(features)[overlap:]
        return Piece(memory.cache, frames, max(ripe - memory.settled, 0))

    def _search(self, memory: _Memory, frames: Tensor, settling: int) -> list[Token]:
        head, oldest = self.network.head, memory.settled - self._frames(_WORDS_KEPT)
        kept = [token for word in by_word(memory.tokens) if word[-1].end > oldest for token in word]
        new, memory.search = head.search(frames[:settling], memory.settled, memory.search)
        memory.tokens = kept + new
        memory.settled += settling
        tentative, _ = head.search(frames[settling:], memory.settled, memory.search)
        return memory.tokens + tentative

    def _frames(self, seconds: float) -> int:
        return round(seconds / self._frame_seconds)

    @property
    def _frame_seconds(self) -> float:
        factor = self.config.encoder_config.subsampling_factor
        return factor * self._mel_settings["hop_length"] / RATE

    @cached_property
    def _mel_settings(self) -> dict[str, Any]:
        with explained(self.path):
            return transformers.FeatureExtractionMixin.get_feature_extractor_dict(self.path)[0]

    def make_network(self) -> _Parts:
        model = self.read_weights(getattr(transformers, _CLASSES[self.config.model_type]))
        longest = self._frames(LONGEST_PASS + self.right_context + 1)
        encoder = CachedConformer(model.encoder, self._frames(self.left_context), longest)
        terms = [self.tokenizer.encode(term, add_special_tokens=False) for term in self.terms]
        head = (
            CtcHead(model, self.texts)
            if hasattr(model, "ctc_head")
            else TransducerHead(model, self.texts, TermBias(terms, self.boost))
        )
        self.pack(model)
        return _Parts(encoder, head)
