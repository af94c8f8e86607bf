"""The architectures that the engine serves exactly, by `model_type`."""

from transformers import PreTrainedConfig

from simulmask.errors import InputError
from simulmask.models.alibi import Bloom, Falcon
from simulmask.models.causal import Causal
from simulmask.models.family import Family
from simulmask.models.m2m import M2M
from simulmask.models.marian import Marian
from simulmask.models.t5 import T5

FAMILIES: dict[str, Family] = {
    "bloom": Bloom(),
    "falcon": Falcon(),
    "gemma": Causal(),
    "gemma2": Causal(),
    "gemma3_text": Causal(),
    "gpt2": Causal(("group", "arrival")),
    "gpt_neox": Causal(),
    "llama": Causal(),
    "mistral": Causal(),
    "qwen2": Causal(),
    "qwen3": Causal(),
    "m2m_100": M2M(),
    "marian": Marian(),
    "mt5": T5(),
    "t5": T5(),
}


def family_of(config: PreTrainedConfig) -> Family:
    if config.model_type not in FAMILIES:
        raise InputError(
            f"architecture {config.model_type!r} is not supported; "
            f"these are: {', '.join(sorted(FAMILIES))}"
        )
    if getattr(config, "use_bidirectional_attention", False):
        raise InputError(f"this {config.model_type} model is bidirectional, so it cannot stream")
    return FAMILIES[config.model_type]
