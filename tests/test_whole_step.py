"""A Llama-like model's layers in one call. The exactness tests run through it too."""

import shutil
from copy import deepcopy
from functools import cache

import pytest
import torch
from transformers import AutoConfig

from simulmask import AlignAtt, WaitK
from simulmask.models.architecture import miniature
from simulmask.models.runner import StepInput, TokenPlace
from simulmask.native import compiler
from tests.support.models import Tiny, tiny
from tests.support.streaming import assert_same_logits, force, next_logits
from tests.support.tokenizers import ENGLISH, FRENCH

pytestmark = pytest.mark.skipif(
    not (compiler.is_wanted() and shutil.which("gcc") and torch.cpu.get_capabilities().get("avx2")),
    reason="needs gcc and AVX2 on x86 Linux",
)
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "intermediate_size": 32}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": False}
SIZES |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"))
GRANITE = {"embedding_multiplier": 3.0, "residual_multiplier": 0.3, "logits_scaling": 4.0}
GRANITE["attention_multiplier"] = 0.7
DENSE = {"num_local_experts": 0, "shared_intermediate_size": 32, "mamba_n_heads": 4}
DENSE |= {"layer_types": ["attention"] * 3, "position_embedding_type": "rope"}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
TAKEN = {
    "biased": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "yarn": ("llama", {"rope_parameters": YARN | {"rope_theta": 1e4}}),
    "windows": ("qwen2", {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}),
    "head norms": ("qwen3", {"head_dim": 8}),
    "layers without RoPE": ("smollm3", {"no_rope_layer_interval": 2}),
    "granite": ("granite", GRANITE),
    "granite 4": ("granitemoehybrid", GRANITE | DENSE),
}
OTHERS = {
    "another activation": ("llama", {"hidden_act": "gelu"}),
    "experts": ("granitemoehybrid", DENSE | {"num_local_experts": 4}),
}


@cache
def model_with(name):
    kind, options = (TAKEN | OTHERS)[name]
    tokenizer, config = tiny("llama").tokenizer, AutoConfig.for_model(kind, **SIZES, **options)
    return Tiny(miniature(config, vocabulary=len(tokenizer)), tokenizer)


def whole_tape(translator):
    tape = translator.setup.layout.new_tape()
    tape.read(" The museum is open")
    for token in range(300, 309):
        tape.write(token)
    return tape


@pytest.mark.parametrize("name", TAKEN | OTHERS)
def test_it_gives_the_stock_logits_and_hidden_states_or_is_not_used(name):
    translator = (model := model_with(name)).translator(cache="recompute")
    assert bool(translator.engine.backend.runner.whole_step) == (name in TAKEN)
    tape = whole_tape(translator)
    places = [len(tape.ids) - 1, tape.cached, len(tape.ids) - 3]
    ours = translator.engine.backend.compute(
        StepInput([tape], [TokenPlace(0, at) for at in places], (0, 2, 3))
    )
    stock = model.stock(torch.tensor([tape.ids]), output_hidden_states=True, use_cache=False)
    assert_same_logits(ours.logits, stock.logits[0, places])
    for layer in (0, 2, 3):
        assert_same_logits(ours.hidden[layer], stock.hidden_states[layer][0, places])


@pytest.mark.parametrize("positions", ["group", "contiguous", "arrival"])
@pytest.mark.parametrize("name", TAKEN)
def test_with_the_cache_kept_it_equals_the_stock_layers(name, positions):
    model, pairs = model_with(name), list(zip(ENGLISH[:3], FRENCH, strict=False))
    setup = model.setup(cache="keep", positions=positions)

    def logits(weights):
        _, recording, _ = force(model, pairs, setup=setup, policy=WaitK(2), weights=weights)
        return torch.stack([row.logits for source, _ in pairs for row in recording.kept(source)])

    assert_same_logits(logits("packed"), logits("stock"))


@pytest.mark.parametrize(
    ("dtype", "weights"), [(torch.float32, "int8"), (torch.bfloat16, "packed")]
)
def test_in_fewer_bits_it_is_as_near_as_layer_by_layer(dtype, weights):
    model = model_with("head norms")
    if dtype is torch.bfloat16 and torch.cpu.get_capabilities().get("amx_bf16"):
        pytest.skip("AMX is left to torch")
    exact = next_logits(one := model.translator(weights="stock"), whole_tape(one))
    translator = Tiny(deepcopy(model.stock).to(dtype), model.tokenizer).translator(weights=weights)
    assert translator.engine.backend.runner.whole_step
    whole = next_logits(translator, whole_tape(translator))
    translator.engine.backend.runner.whole_step = None
    apart = next_logits(translator, whole_tape(translator))
    assert (whole - exact).norm() < min(2 * (apart - exact).norm(), 0.1 * exact.norm())


def test_a_hook_on_a_layer_is_called_and_steps_of_both_kinds_share_the_cache():
    translator, calls = tiny("llama").wordy.translator(), []
    sentences = [ENGLISH[0], (ENGLISH[1][:20], {"policy": AlignAtt(max_lag=3)})]
    expected = translator.translate(sentences)
    translator.model.model.layers[1].mlp.register_forward_hook(lambda *_: calls.append(None))
    assert translator.translate(sentences) == expected
    assert calls
