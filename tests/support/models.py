"""Tiny random models of every family."""

import tempfile
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM
from transformers.models.bloom import modeling_bloom
from transformers.models.falcon import modeling_falcon

from simulmask import ModelCard, Setup, Translator, pack_weights
from tests.support import tokenizers

WINDOW = 6
_SCRATCH = tempfile.TemporaryDirectory()
# Large weights, so that a wrong key or position moves the logits far past the tolerance.
_DECODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
}
_NEOX = {**_DECODER, "intermediate_size": 48, "max_position_embeddings": 2048}
_LLAMA = {**_NEOX, "num_key_value_heads": 2, "head_dim": 8}
_MIXED = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
_T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
_BART = {
    "d_model": 32,
    "init_std": 0.2,
    "scale_embedding": True,
    "max_position_embeddings": 256,
    **{
        f"{stack}_{key}": value
        for stack in ("encoder", "decoder")
        for key, value in {"layers": 2, "attention_heads": 4, "ffn_dim": 48}.items()
    },
}

# name: model_type, tokenizer, config
POSITIONED = {
    "llama": ("llama", "byte_level", _LLAMA),
    "mistral": ("mistral", "byte_fallback", {**_LLAMA, "sliding_window": WINDOW}),
    "qwen2": ("qwen2", "byte_level", {**_LLAMA, **_MIXED, "use_sliding_window": True}),
    "qwen3": ("qwen3", "byte_level", _LLAMA),
    "gemma": ("gemma", "byte_fallback", _LLAMA),
    "gemma2": ("gemma2", "byte_fallback", {**_LLAMA, **_MIXED, "attn_logit_softcapping": 0.5}),
    "gemma3": ("gemma3_text", "byte_fallback", {**_LLAMA, **_MIXED}),
    "gpt_neox": ("gpt_neox", "byte_level", _NEOX),
    "gpt2": ("gpt2", "byte_level", {**_DECODER, "scale_attn_by_inverse_layer_idx": True}),
    "falcon_mqa": ("falcon", "byte_level", _DECODER),
    "falcon_gqa": (
        "falcon",
        "byte_level",
        {**_DECODER, "new_decoder_architecture": True, "num_kv_heads": 2},
    ),
}
# Six heads, since slopes follow another rule past a power of two.
_SIX_HEADS = {**_DECODER, "hidden_size": 48, "num_attention_heads": 6}
_FALCON_RW = {"alibi": True, "multi_query": False, "parallel_attn": False, "bias": True}
ALIBI = {
    "bloom": ("bloom", "byte_level", _SIX_HEADS),
    "falcon_rw": ("falcon", "byte_level", _SIX_HEADS | _FALCON_RW),
}
ENCODER_DECODER = {
    "t5": ("t5", "t5_like", _T5),
    "mt5": ("mt5", "t5_like", _T5),
    "marian": ("marian", "marian", {**_BART, "forced_eos_token_id": None}),
    "m2m": ("m2m_100", "m2m", _BART),
    "nllb": ("m2m_100", "nllb", _BART),
}
ALL = POSITIONED | ALIBI | ENCODER_DECODER

# Stock Falcon rounds its bias to bfloat16 even in float32. Bloom's is the same, unrounded.
modeling_falcon.build_alibi_tensor = modeling_bloom.build_alibi_tensor


@dataclass
class Tiny:
    stock: torch.nn.Module  # never handed to simulmask
    tokenizer: object

    def setup(self, target_lang="fr", **options):
        card = ModelCard.of(self.stock, self.tokenizer)
        setup = Setup.resolve(card, target_lang=target_lang, **options)
        # A random model may write a line break anywhere, and the oracles do not stop at one.
        return setup if "prompt" in options else setup.amended(edition=1)

    def translator(
        self, setup=None, *, cache="keep", max_target_tokens=24, weights="auto", **options
    ):
        setup = setup or self.setup(cache=cache)
        model = deepcopy(self.stock)
        pack_weights(model, weights)
        options = {"protect": False, **options}  # the oracles are bare models
        return Translator(model, setup, max_target_tokens=max_target_tokens, **options)

    @cached_property
    def wordy(self):
        """A twin that often opens a word and sometimes ends, as a trained model does."""
        vocabulary = self.setup().vocabulary
        push = torch.full([self.stock.config.vocab_size], -30.0)
        for token in range(len(self.tokenizer)):
            if (text := vocabulary.decode([token])).isascii() and text.strip().isalpha():
                push[token] = 1.0 * text.startswith(" ")
        push[self.tokenizer.eos_token_id] = 1.5
        push[vocabulary.token(",")] = 1.5
        twin = deepcopy(self.stock)
        twin.get_output_embeddings().bias = torch.nn.Parameter(push)
        return Tiny(twin, self.tokenizer)

    def save(self, folder):
        self.stock.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        return folder


@cache
def tiny(name, layers=2):
    model_type, tokenizer_name, options = ALL[name]
    if layers != 2:
        options = {**options, "num_hidden_layers": layers}
        if "layer_types" in options:
            options["layer_types"] = options["layer_types"][-layers:]
    if tokenizer_name in ("marian", "m2m"):
        tokenizer = getattr(tokenizers, tokenizer_name)(Path(_SCRATCH.name) / name)
    else:
        tokenizer = tokenizers.load(tokenizer_name)
    ids = {f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("pad", "eos")}
    ids["bos_token_id"] = None
    if name in ENCODER_DECODER:
        ids["decoder_start_token_id"] = ids[
            f"{'eos' if model_type == 'm2m_100' else 'pad'}_token_id"
        ]
    else:
        ids["tie_word_embeddings"] = False  # tied random models only repeat their input
    # Real models have more rows than their tokenizer has tokens.
    size = len(tokenizer) + (108 if name == "m2m" else 8)
    config = AutoConfig.for_model(model_type, vocab_size=size, **ids, **options)
    torch.manual_seed(0)
    kind = AutoModelForSeq2SeqLM if name in ENCODER_DECODER else AutoModelForCausalLM
    model = kind.from_config(
        config, attn_implementation="sdpa" if model_type == "falcon" else "eager"
    ).eval()
    if name in ENCODER_DECODER:
        # Untie by hand, as these architectures tie whatever the config says.
        scale = 0.2 if model_type != "t5" else 1.0
        model.lm_head.weight = torch.nn.Parameter(torch.randn(size, 32) * scale)
        model.lm_head.weight.data[400:] *= 0.1  # or language marks would be all that they write
    for weight in list(model.parameters())[::2]:  # as if published in 16 bits: another kernel
        weight.data = weight.data.bfloat16().float()
    if name == "marian":
        model.final_logits_bias.normal_()
    return Tiny(model, tokenizer)
