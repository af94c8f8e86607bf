"""What the recognisers with a model from the hub or a folder have in common."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from os.path import expanduser
from typing import Any

import torch
from huggingface_hub import metadata_load
from transformers import AutoConfig, AutoTokenizer

from simulmask.config.speech import WEIGHTS
from simulmask.corpora.options import listed
from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.models.hardware import choose_device
from simulmask.models.kernels import is_x86_float32
from simulmask.models.loading import explained, optional_file
from simulmask.models.weights import Weights, pack_layers
from simulmask.speech.spelling import token_texts
from simulmask.speech.stepping import Memory, SteppedRecogniser
from simulmask.text.languages import Language


@dataclass(frozen=True, kw_only=True)
class PretrainedRecogniser(SteppedRecogniser[Memory]):
    model: str = setting("", "a hub id or a folder")
    weights: str = setting("auto", "auto: int8 on an x86 CPU, else stock", among=WEIGHTS)

    @property
    def path(self) -> str:
        return expanduser(self.model)

    @cached_property
    def config(self) -> Any:
        with explained(self.path):
            return AutoConfig.from_pretrained(self.path, trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> Any:
        with explained(self.path):
            return AutoTokenizer.from_pretrained(self.path, trust_remote_code=False)

    @cached_property
    def texts(self) -> list[str]:
        """Of each token."""
        if not any(texts := token_texts(self.tokenizer, self.config.vocab_size)):
            raise InputError(f"{self.model} has no tokenizer files: save them beside the model")
        return texts

    def load(self, language: Language) -> None:
        self.check(language)
        _ = self.network

    @cached_property
    def network(self) -> Any:
        return self.make_network()

    @abstractmethod
    def make_network(self) -> Any:
        """Read the weights, and make them ready to hear."""

    def check(self, language: Language) -> None:
        """All that can be refused before the weights load."""
        chosen_weights(self.weights, self.device)
        if self.texts and not self.knows(language):
            known = ", ".join(sorted(self._languages))
            raise InputError(f"{self.model} does not know {language.name}, only {known}")

    def knows(self, language: Language) -> bool:
        return not self._languages or bool(language.match(self._languages))

    def read_weights(self, auto_class: Any) -> Any:
        with explained(self.path):
            model, report = auto_class.from_pretrained(
                self.path, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
        # wav2vec2's mask embedding serves only training.
        if missing := sorted(key for key in report["missing_keys"] if "masked_spec" not in key):
            raise InputError(f"{self.model} lacks {len(missing)} weights, such as {missing[0]}")
        return model.to(choose_device(self.device)).eval().requires_grad_(False)

    def pack(self, model: Any) -> None:
        pack_layers(model, chosen_weights(self.weights, self.device))

    @cached_property
    def _languages(self) -> list[str]:
        """Only its card names them. Without one, any is let through."""
        with explained(self.path):
            card = optional_file(self.path, "README.md")
            named = listed(((card and metadata_load(card)) or {}).get("language"))
        return [] if "multilingual" in named else named


def chosen_weights(asked: str, device: str) -> str:
    asked, has_int8 = asked.lower(), is_x86_float32(choose_device(device), torch.float32)
    if asked == Weights.INT8 and not has_int8:
        raise InputError("a recogniser's weights=int8 needs an x86 CPU")
    return str(Weights.INT8 if has_int8 else Weights.STOCK) if asked == "auto" else asked
