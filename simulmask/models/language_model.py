"""A causal model that guesses how a text goes on."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from transformers import GenerationConfig

from simulmask.declaring import Checked, setting
from simulmask.errors import InputError
from simulmask.hashing import digest
from simulmask.models.architecture import text_config
from simulmask.models.family import USUAL_CONTEXT
from simulmask.models.loading import ModelCard, load_weights
from simulmask.models.runner import Takeover
from simulmask.models.weights import Weights


@dataclass(eq=False)
class LanguageModel(Checked):
    """Samples continuations of a text from any causal model, for `Taf`.

    The draws follow from `seed` and the text alone. The weights load at the first call.

    Args:
        name: a hub id or a folder.
        tokens: the length of a continuation. It also ends with its line.
        top_k: each token is drawn from so many of the likeliest.
        device, weights: as for a `Translator`.
    """

    name: str = "openai-community/gpt2"
    tokens: int = setting(10, least=1)
    top_k: int = setting(10, least=1)
    seed: int = setting(0, least=0)
    device: str = "auto"
    weights: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._card = ModelCard.load(self.name)
        if (config := self._card.config).is_encoder_decoder:
            raise InputError(f"{self.name} is no causal language model")
        self._room = getattr(text_config(config), "max_position_embeddings", 0) or USUAL_CONTEXT

    def __call__(self, text: str, count: int) -> list[str]:
        """`count` continuations, which may repeat."""
        vocabulary, model = self._card.vocabulary, _loaded(self.name, self.device, self.weights)
        # Without one, GPT-2 does not know that a text begins here.
        start = [token for token in [vocabulary.tokenizer.bos_token_id] if token is not None]
        read = [*start, *vocabulary.encode(text)][self.tokens - self._room :]
        ids = torch.tensor([read], device=model.device)
        drawing = GenerationConfig(
            do_sample=True,
            top_k=self.top_k,
            max_new_tokens=self.tokens,
            num_return_sequences=count,
            eos_token_id=sorted(vocabulary.end_ids) or None,
            pad_token_id=min(vocabulary.end_ids, default=None),
        )
        without_cudnn = Takeover(model, None)
        with without_cudnn(), torch.random.fork_rng(devices=[ids.device] if ids.is_cuda else []):
            torch.manual_seed(int(digest([str(self.seed), text]), 16))
            rows = model.generate(ids, drawing, attention_mask=torch.ones_like(ids))
        return [vocabulary.decode(row).partition("\n")[0] for row in rows[:, len(read) :].tolist()]

    def __deepcopy__(self, _: object) -> "LanguageModel":
        return self  # it has no state, and every sentence copies its policy


@lru_cache(1)  # for the settings of a sweep to share
def _loaded(name: str, device: str, weights: str) -> Any:
    dtype = "float32" if weights == Weights.INT8 else "auto"
    model = load_weights(name, ModelCard.load(name), device=device, dtype=dtype, weights=weights)
    model.generation_config = GenerationConfig()  # its maker's penalties are not asked for
    return model
