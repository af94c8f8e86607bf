"""A causal model that guesses how a text goes on."""

from functools import lru_cache
from typing import Any

import torch
from transformers import GenerationConfig

from simulmask.errors import InputError, require_count
from simulmask.hashing import digest
from simulmask.models.architecture import text_config
from simulmask.models.family import USUAL_CONTEXT
from simulmask.models.loading import ModelCard, load_weights
from simulmask.models.weights import Weights


class LanguageModel:
    """Samples continuations of a text from any causal model, for `Taf`.

    The draws follow from `seed` and the text alone. The weights load at the first call.

    Args:
        name: a hub id or a folder.
        tokens: the length of a continuation. It also ends with its line.
        top_k: each token is drawn from so many of the likeliest.
        device, weights: as for a `Translator`.
    """

    def __init__(
        self,
        name: str = "openai-community/gpt2",
        tokens: int = 10,
        top_k: int = 10,
        seed: int = 0,
        device: str = "auto",
        weights: str = "auto",
    ) -> None:
        require_count("tokens", tokens)
        require_count("top_k", top_k)
        require_count("seed", seed, least=0)
        self.name, self.tokens, self.top_k, self.seed = name, tokens, top_k, seed
        self.device, self.weights = device, weights
        self._card = ModelCard.load(name)
        if (config := self._card.config).is_encoder_decoder:
            raise InputError(f"{name} is no causal language model")
        self._room = getattr(text_config(config), "max_position_embeddings", 0) or USUAL_CONTEXT

    def __call__(self, text: str, count: int) -> list[str]:
        """`count` continuations, which may repeat."""
        vocabulary, model = self._card.vocabulary, _loaded(self.name, self.device, self.weights)
        # Without one, GPT-2 does not know that a text begins here.
        start = [one for one in [vocabulary.tokenizer.bos_token_id] if one is not None]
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
        with torch.random.fork_rng(devices=[ids.device] if ids.is_cuda else []):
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
