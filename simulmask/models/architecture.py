"""What transformers says of an architecture: its class, its text part, and a small copy of it."""

import re
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.errors import InputError

VOCABULARY = 128  # of a miniature; its control tokens are the first and the last few
_SCALE = 0.5  # the mean of a norm's weights
_MOST_WEIGHTS = 100_000_000
_HEADS = re.compile(r"(num_)?(decoder_)?attention_heads|num_decoder_attention_heads|n(um)?_heads?")
# These are divided by one factor, which keeps the size of a head, and so RoPE, as it is.
# Sparse attention keeps its indexer's heads: with few, its scores tie.
_SCALED = re.compile(
    r"(?!index_).*(_heads|n_head|hidden_size(_global)?)|d_model|n_embd|emb(edding)?_dim|lru_width|mamba_d_ssm"
    r"|word_embed_proj_dim|num_query_groups"
)
_CAPS = {
    r".*(vocab_size|vocab_size_per_layer_input|vocab_size_base)": VOCABULARY,
    r".*(intermediate_size(_mlp)?|ffn_dim|ffn_hidden_size|lora_rank)|d_?ff|dim_ff|n_inner": 32,
    r".*(_experts|expert_num)": 4,
    r".*(experts_per_tok(en)?|top_k_experts|moe_top_?k|moe_k)": 2,
    r"(mamba_|num_expert_)?n?_?groups?|topk_group": 1,
    r".*state_size|.*d_state|(mamba_)?chunk_size": 16,
    # Lengths past which a model acts otherwise, so that a few tokens get there.
    r"(.*_)?window(_size)?|attention_chunk_size|local_attention|floor_scale|index_topk": 6,
}


def auto_class(config: PreTrainedConfig) -> Any:
    """The one that loads this model for writing text."""
    if config.model_type == "whisper":
        return transformers.AutoModelForSpeechSeq2Seq
    kinds = {"Seq2SeqLM": transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING}
    if not config.is_encoder_decoder:
        kinds = {
            "CausalLM": transformers.MODEL_FOR_CAUSAL_LM_MAPPING,
            **kinds,  # some that hear speech are listed there
            "ImageTextToText": transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        }
    remote = getattr(config, "auto_map", {}) if is_remote(config) else {}
    for kind, known in kinds.items():
        if type(config) in known or f"AutoModelFor{kind}" in remote:
            return getattr(transformers, f"AutoModelFor{kind}")
    raise InputError(f"a {config.model_type} model does not write text from text")


def is_remote(config: PreTrainedConfig) -> bool:
    """True if its code came with the model, which takes `trust_remote_code`."""
    return type(config).__module__.startswith("transformers_modules")


def text_config(config: PreTrainedConfig) -> PreTrainedConfig:
    """Of the part that writes."""
    return config.get_text_config(decoder=True) if config.sub_configs else config


def other_senses(model: PreTrainedModel) -> list[str]:
    """The names of a multimodal model's towers for images and sound."""
    own = model.config, text_config(model.config)

    def towers(parent: nn.Module, path: str) -> Iterator[str]:
        for name, child in parent.named_children():
            if isinstance(child, PreTrainedModel) and type(child.config) not in map(type, own):
                yield path + name
            else:
                yield from towers(child, f"{path}{name}.")

    return [] if model.config.is_encoder_decoder or own[0] is own[1] else list(towers(model, ""))


def miniature(
    config: PreTrainedConfig,
    kind: type[PreTrainedModel] | None = None,
    attention: str = "eager",
    vocabulary: int = VOCABULARY,
    seed: int = 0,
) -> PreTrainedModel:
    """The same layers, but narrow, in float32, and with random weights that all matter."""
    settings = config.to_dict()
    settings.pop("quantization_config", None)
    small = type(config).from_dict(_shrunken(settings, vocabulary))
    options = {
        "dtype": torch.float32,
        "attn_implementation": attention,
        "experts_implementation": "eager",
    }
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        with torch.device("meta"):
            if kind:
                model = kind._from_config(small, **options)
            else:
                remote = is_remote(config)
                model = auto_class(config).from_config(small, trust_remote_code=remote, **options)
        for name in other_senses(model):
            model.set_submodule(name, nn.Identity())
        if model.num_parameters() > _MOST_WEIGHTS:
            raise MemoryError("it stays too large")
        model.to_empty(device="cpu")
        for buffer in model.buffers():
            buffer.fill_(1)
        for weight in model.parameters():
            weight._is_hf_initialized = True
        model.initialize_weights()  # buffers only, as when a checkpoint is loaded
        for name, weight in model.named_parameters():
            if weight.dim() > 1 and "norm" not in name:
                weight.normal_(std=0.7 * weight.shape[-1] ** -0.5)
            else:
                weight.normal_(0 if name.endswith("bias") else _SCALE, 0.1)
    return model.eval().requires_grad_(False)


def _shrunken(settings: dict[str, Any], vocabulary: int) -> dict[str, Any]:
    counts = (one for key, one in settings.items() if _HEADS.fullmatch(key) and type(one) is int)
    heads = next(counts, None) or max((settings.get("hidden_size") or 0) // 64, 1)
    factor = heads // next((left for left in range(2, 6) if heads % left == 0), 1)
    spare_ids = iter(range(vocabulary - 1, 0, -1))

    def shrink(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [shrink(key, one) for one in value]
        if isinstance(value, dict) and "model_type" in value:  # a part with heads of its own
            return value if re.search("vis|audio|vq", key) else _shrunken(value, vocabulary)
        if isinstance(value, dict):
            return {name: shrink(str(name), one) for name, one in value.items()}
        if key == "initializer_range":  # nGPT divides its learned scales by it
            return _SCALE
        if type(value) is not int or value <= 0:
            return value
        if re.search(r"token_(ids?|index)$", key):
            return value if value < 4 else next(spare_ids)
        if cap := next((cap for pattern, cap in _CAPS.items() if re.fullmatch(pattern, key)), 0):
            return vocabulary if cap == VOCABULARY else min(value, cap)
        return max(value // factor, 1) if _SCALED.fullmatch(key) else value

    return {key: shrink(key, value) for key, value in settings.items()}
