"""What NVIDIA's two families of conformers, Parakeet and Nemotron, have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from transformers import FeatureExtractionMixin

from simulmask.declaring import setting
from simulmask.media.audio import RATE
from simulmask.models.loading import explained
from simulmask.speech.pretrained import PretrainedRecogniser
from simulmask.speech.stepping import Memory
from simulmask.speech.terms import TermBias


@dataclass(frozen=True, kw_only=True)
class NemoRecogniser(PretrainedRecogniser[Memory]):
    boost: float = setting(4.0, "for the tokens of `terms`, in a transducer", least=0)

    def term_bias(self) -> TermBias:
        terms = [self.tokenizer.encode(term, add_special_tokens=False) for term in self.terms]
        return TermBias(terms, self.boost)

    def frames_in(self, seconds: float) -> int:
        return round(seconds / self.frame_seconds)

    @property
    def frame_seconds(self) -> float:
        factor = self.config.encoder_config.subsampling_factor
        return factor * self.mel_settings["hop_length"] / RATE

    @cached_property
    def mel_settings(self) -> dict[str, Any]:
        with explained(self.path):
            return FeatureExtractionMixin.get_feature_extractor_dict(self.path)[0]
