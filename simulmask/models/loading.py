"""Fetching a model from the hub or a folder: first its description, later its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GenerationConfig,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from simulmask.errors import InputError, first_line
from simulmask.models.families import family_of
from simulmask.models.hardware import choose_device, choose_dtype


@dataclass(frozen=True)
class ModelCard:
    """All of a model but its weights, which is enough to check settings and data."""

    config: PreTrainedConfig
    generation: GenerationConfig
    tokenizer: PreTrainedTokenizerBase

    @classmethod
    def of(cls, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> "ModelCard":
        return cls(model.config, model.generation_config, tokenizer)

    @classmethod
    def load(cls, name: str | Path, *, trust_remote_code: bool = False) -> "ModelCard":
        with _explained(name):
            config = AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
            family_of(config)
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
        # Without tokenizer files, transformers makes one that knows only its control tokens.
        if not set(tokenizer.get_vocab()) - {*tokenizer.all_special_tokens, "▁"}:
            raise InputError(f"{name} has no tokenizer files: save the tokenizer beside the model")
        try:
            generation = GenerationConfig.from_pretrained(name)
        except OSError:
            generation = GenerationConfig.from_model_config(config)
        return cls(config, generation, tokenizer)

    @property
    def end_ids(self) -> set[int]:
        ids: set[int | None] = set()
        for owner in (self.generation, self.config, self.tokenizer):
            value = getattr(owner, "eos_token_id", None)
            ids.update(value if isinstance(value, list) else [value])
        # Gemma's base config leaves out the token that ends a chat turn.
        ids.add(self.tokenizer.get_added_vocab().get("<end_of_turn>"))
        return {token for token in ids if token is not None}

    @property
    def banned_ids(self) -> set[int]:
        """Tokens that the model's makers rule out, such as Marian's padding."""
        singles = (word[0] for word in self.generation.bad_words_ids or () if len(word) == 1)
        return {*singles, *(self.generation.suppress_tokens or ())} - self.end_ids


def load_weights(
    name: str | Path,
    card: ModelCard,
    *,
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "auto",
) -> PreTrainedModel:
    device = choose_device(device)
    dtype = choose_dtype(dtype, device)
    kind: Any = AutoModelForSeq2SeqLM if card.config.is_encoder_decoder else AutoModelForCausalLM
    with _explained(name):
        model, report = kind.from_pretrained(
            name, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
    return model.to(device).eval()


@contextmanager
def _explained(name: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub, safetensors and tokenizers each have their own kinds
        where = "" if Path(name).is_dir() else ", which is no folder here, from the hub"
        raise InputError(f"cannot load model '{name}'{where}: {first_line(error)}") from error
