"""A causal model that guesses how a text goes on."""

from functools import cached_property, lru_cache
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from simulmask.data.identity import digest
from simulmask.errors import InputError, require_count
from simulmask.models.architecture import text_config
from simulmask.models.family import USUAL_CONTEXT
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.loading import explained
from simulmask.text.vocabulary import Vocabulary


class LanguageModel:
    """Samples continuations of a text from any causal model, for `Taf`.

    The draws follow from `seed` and the text alone. The weights load at the first call.

    Args:
        name: a hub id or a folder.
        tokens: the length of a continuation. It also ends with its line.
        top_k: each token is drawn from so many of the likeliest.
    """

    def __init__(
        self,
        name: str = "openai-community/gpt2",
        tokens: int = 10,
        top_k: int = 10,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        require_count("tokens", tokens)
        require_count("top_k", top_k)
        require_count("seed", seed, least=0)
        self.name, self.tokens, self.top_k, self.seed = name, tokens, top_k, seed
        self.device = device
        with explained(name):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise InputError(f"{name} is no causal language model")
        self._room = getattr(text_config(config), "max_position_embeddings", 0) or USUAL_CONTEXT

    def __call__(self, text: str, count: int) -> list[str]:
        """`count` continuations, which may repeat."""
        vocabulary, device = self._vocabulary, choose_device(self.device)
        read = [*vocabulary.frame()[0], *vocabulary.encode(text)][self.tokens - self._room :]
        ids, model = torch.tensor([read], device=device), _weights(self.name, device)
        drawing = GenerationConfig(
            do_sample=True,
            top_k=self.top_k,
            max_new_tokens=self.tokens,
            num_return_sequences=count,
            eos_token_id=sorted(vocabulary.end_ids) or None,
            pad_token_id=min(vocabulary.end_ids, default=None),
        )
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(int(digest([str(self.seed), text]), 16))
            rows = model.generate(ids, drawing, attention_mask=torch.ones_like(ids))
        return [vocabulary.decode(row).partition("\n")[0] for row in rows[:, len(read) :].tolist()]

    def __deepcopy__(self, _: object) -> "LanguageModel":
        return self  # it has no state, and every sentence copies its policy

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        with explained(self.name):
            return Vocabulary(AutoTokenizer.from_pretrained(self.name, trust_remote_code=False))


@lru_cache(1)  # for the settings of a sweep to share
def _weights(name: str, device: torch.device) -> Any:
    with explained(name):
        options = {"dtype": choose_dtype("auto", device), "trust_remote_code": False}
        model: Any = AutoModelForCausalLM.from_pretrained(name, **options)
    model.generation_config = GenerationConfig()  # its maker's penalties are not asked for
    return model.to(device).eval()
