"""Admission by experiment, the stock tier, and a sample of all architectures."""

import json
import sys
from copy import deepcopy
from functools import cache
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, GenerationConfig, LlamaForCausalLM

from simulmask import (
    AlignAtt,
    Beam,
    Confidence,
    InputError,
    LocalAgreement,
    ModelCard,
    Offline,
    Translator,
    WaitK,
)
from simulmask.attention.tile import TileAttention
from simulmask.models.admission import admit
from simulmask.models.architecture import miniature, other_senses
from simulmask.models.rotary import Rope
from simulmask.models.runner import StepInput
from tests.support import oracles
from tests.support.models import Tiny, tiny
from tests.support.streaming import assert_same_logits, token_ids
from tests.support.tokenizers import ENGLISH, load
from tests.test_exactness import assert_rows_equal_fresh_passes
from tests.test_training import arguments, history

pytestmark = pytest.mark.filterwarnings("ignore:.*stock tier")
FEW = {"num_hidden_layers": 4}
SAMPLE = {
    "smollm3": FEW,  # the fourth layer has no RoPE
    "cohere": FEW,  # interleaved
    "glm4": FEW,  # interleaved and partial
    "deepseek_v3": FEW,  # RoPE on the last dims, and values of another size than keys
    "gpt_oss": FEW,  # sinks, experts and windows
    "qwen3_moe": FEW,
    "gemma3": {"text_config": {"num_hidden_layers": 6}},  # multimodal
    "granitemoehybrid": FEW | {"layer_types": ["attention"] * 4, "position_embedding_type": "rope"},
    "lfm2": FEW | {"layer_types": ["conv", "full_attention"] * 2},
    "mamba": FEW,
    "bart": {"encoder_layers": 2, "decoder_layers": 2},
}
STOCK = {"lfm2": "cached", "mamba": "cached", "bart": "no cache; batched"}


@cache
def model_of(name):
    ids = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 3}
    config = AutoConfig.for_model(name, **SAMPLE[name], **ids)
    model = miniature(config, vocabulary=len(load("byte_level")), seed=2)
    model.generation_config = GenerationConfig(decoder_start_token_id=2, **ids)
    return Tiny(model, load("byte_level"))


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    import architectures

    return architectures


@pytest.mark.parametrize("name", SAMPLE)
def test_a_sample_of_the_table(script, name):
    tier, note = script.examine(name, **SAMPLE[name])
    expected = ("stock", STOCK[name]) if name in STOCK else ("packed", "`group`, `contiguous`")
    assert (tier, note[: len(expected[1])]) == expected


def test_the_table_can_find_an_architecture_wrong(script, monkeypatch):
    assert script.examine("cohere", **FEW).tier == "packed"
    monkeypatch.setattr(Rope, "turn", lambda self, model, query, steps: query)
    assert script.examine("cohere", **FEW).tier == "WRONG"


@pytest.mark.parametrize("name", ["smollm3", "cohere", "glm4", "deepseek_v3"])
def test_contiguous_positions_equal_the_stock_model_on_a_spliced_cache(name):
    model = model_of(name)
    setup = model.setup(cache="keep", positions="contiguous")
    translator = model.translator(setup, weights="stock")
    words, target = oracles.word_ids(translator, "The museum is open"), [40, 41, 42]
    tape, rows = setup.layout.new_tape(), []
    for word in (" The", " museum"):
        tape.read(word)
    for word, token in zip((None, " is", " open"), target, strict=True):
        if word:
            tape.read(word)
        rows.append(translator.engine.backend.compute(StepInput([tape])).logits[0])
        tape.mark_cached()
        tape.write(token)
    expected = oracles.spliced_cache(model.stock, setup.layout.prompt, words, target, [2, 3, 4])
    assert_same_logits(torch.stack(rows), expected)


def test_a_scheme_that_a_model_fails_is_not_offered():
    config = AutoConfig.for_model("hunyuan_v1_dense", head_dim=128, **FEW)  # it norms after RoPE
    assert admit(config).schemes == ("group", "arrival")


def test_an_unknown_argument_of_attention_is_never_swallowed():
    class Biased(LlamaForCausalLM):
        def forward(self, **inputs):
            return super().forward(**inputs, head_bias=torch.ones(1))

    admission = admit(tiny("llama").stock.config, Biased)
    assert (admission.tier, "`head_bias`" in admission.obstacle) == ("stock", True)


def test_admission_leaves_the_random_state_alone():
    torch.manual_seed(5)
    before = torch.random.get_rng_state()
    admit(AutoConfig.for_model("llama", num_hidden_layers=1))
    assert torch.equal(before, torch.random.get_rng_state())


@pytest.mark.parametrize(
    ("name", "message"), [("xlm-roberta", "bidirectional"), ("vit", "does not write text")]
)
def test_what_cannot_stream_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        admit(AutoConfig.for_model(name, num_hidden_layers=2))


@pytest.mark.parametrize("name", STOCK)
def test_the_stock_tier_equals_the_stock_model(name):
    model = model_of(name)
    assert_rows_equal_fresh_passes(model, cache="recompute", policy=WaitK(2), weights="stock")
    options = {"cache": "recompute", "weights": "stock", "max_target_tokens": 6}
    translator = model.translator(policy=Offline(), search=Beam(2), **options)
    theirs = [oracles.generate(model.stock, translator, one, num_beams=2) for one in ENGLISH[:2]]
    assert token_ids(translator, ENGLISH[:2])[0] == [ids[0] for ids, _ in theirs]


@pytest.mark.parametrize("policy", [Confidence(0.01), LocalAgreement()], ids=str)
def test_without_a_cache_it_batches_adaptive_policies_and_counts_its_repeats(policy, monkeypatch):
    options = {"cache": "recompute", "weights": "stock", "policy": policy, "max_target_tokens": 8}
    with pytest.warns(UserWarning, match="convolution.*stock tier.*after each source word"):
        model_of("lfm2").translator(**options)
    monkeypatch.setattr("simulmask.models.admission._ADMITTED", {})
    monkeypatch.setattr("simulmask.models.admission._Trial.resumption", lambda *_, **__: None)
    with pytest.warns(UserWarning, match="convolution.*stock tier.*every token"):
        translator = model_of("lfm2").translator(**options)
    fed = []
    translator.model.register_forward_pre_hook(
        lambda _, __, given: fed.append(given["attention_mask"]), with_kwargs=True
    )
    guessed = translator.translate(sentences := ["Thanks a lot", "Good day", "It is open today"])
    fed.clear()
    translator.engine.guesser.budget = 0
    results = translator.translate(sentences)
    assert [one.computed_tokens for one in guessed] == [one.computed_tokens for one in results]
    assert len(fed[0]) == 3
    assert sum(one.sum() for one in fed) == sum(one.computed_tokens for one in results)
    assert guessed == results == [translator.translate([one])[0] for one in sentences]


def test_the_stock_tier_says_what_it_cannot_do(simulmask, tmp_path):
    model = model_of("lfm2")
    with pytest.raises(InputError, match=r"keeping the cache .* recurrent state"):
        model.setup(cache="keep")
    with pytest.raises(InputError, match="watches attention"):
        model.translator(cache="recompute", weights="stock").open(policy=AlignAtt())
    folder = model.save(tmp_path / "model")
    refused = simulmask(*arguments(folder, "output_dir=masked"))
    assert (refused.status, "convolution" in refused.err) == (2, True)
    assert simulmask(*arguments(folder, "output_dir=plain", "method=offline")).status == 0
    assert history("plain")[-1] < history("plain")[0]
    verified = simulmask("verify", "model.name=plain", "data.limit=1")
    assert verified.status == 0
    assert "stock tier" in verified.out
    assert "a talk, against stock passes" in verified.out


def test_verify_compares_with_the_stock_model(simulmask, llama_folder, monkeypatch):
    """A fault that training and streaming share, and that admission did not meet."""
    ModelCard.load(llama_folder)
    weights = TileAttention._weights
    monkeypatch.setattr(TileAttention, "_weights", lambda *given: weights(*given) * 0.9)
    asked = "verify", f"model.name={llama_folder}", "positions=contiguous", "data.limit=1"
    outcome = simulmask(*asked)
    figures = [float(line.split()[-4]) for line in outcome.out.splitlines() if " over " in line]
    assert (outcome.status, [one > 1e-3 for one in figures[:3]]) == (1, [False, True, False])


def test_a_multimodal_checkpoint_translates_and_trains_as_text(simulmask, tmp_path):
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    text = tiny("gemma3").stock.config.to_dict()
    config = AutoConfig.for_model(
        "gemma3", text_config=text, vision_config=tower | {"num_attention_heads": 2}
    )
    from transformers import Gemma3ForConditionalGeneration

    model = Gemma3ForConditionalGeneration(config)
    assert other_senses(model) == ["model.vision_tower"]
    folder = Tiny(model, tiny("gemma3").tokenizer).save(tmp_path / "model")
    assert simulmask(*arguments(folder, "output_dir=ck", "lora.rank=2")).status == 0
    assert "positions=group" in simulmask("verify", "model.name=ck", "data.limit=1").out
    assert simulmask("eval", "model.name=ck", "data.limit=1", "max_target_tokens=4").status == 0


REMOTE = """
from transformers import LlamaConfig, LlamaForCausalLM

class MineConfig(LlamaConfig):
    model_type = "mine"

class Mine(LlamaForCausalLM):
    config_class = MineConfig
"""


def test_a_models_own_code_runs_only_when_trusted(simulmask, small, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", tmp_path / "code")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    folder = tiny("llama").save(tmp_path / "mine")
    (folder / "mine.py").write_text(REMOTE)
    classes = {"AutoConfig": "mine.MineConfig", "AutoModelForCausalLM": "mine.Mine"}
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"model_type": "mine", "auto_map": classes})
    )
    asked = "translate", *small, f"model.name={folder}", "cache=keep"
    assert "trust_remote_code=true" in simulmask(*asked, stdin=b"Good day").err
    own = simulmask(*asked, "model.trust_remote_code=true", stdin=b"Good day")
    assert own.out == simulmask("translate", *small, "cache=keep", stdin=b"Good day").out != ""


@pytest.mark.parametrize("weights", ["4bit", "8bit"])
def test_weights_quantised_by_bitsandbytes(llama_folder, weights):
    options = {"target_lang": "fr", "dtype": "float32", "device": "cpu"}
    logits = []
    for kind in ("stock", weights):
        translator = Translator.from_pretrained(llama_folder, weights=kind, **options)
        logits.append(
            translator.engine.backend.compute(
                StepInput([translator.setup.layout.new_tape()])
            ).logits
        )
    assert weights in type(translator.model.model.layers[0].mlp.up_proj).__name__
    assert 0 < (logits[1] - logits[0]).norm() < 0.7 * logits[0].norm()


@pytest.mark.parametrize("name", ["llama", "bloom", "t5"])
def test_a_model_whose_layers_are_offloaded_gives_the_same(name, tmp_path):
    from accelerate import dispatch_model

    model = tiny(name)
    spread = deepcopy(model.stock)
    layer = {"llama": "model.layers.1", "bloom": "transformer.h.1", "t5": "decoder.block.1"}[name]
    places = {key: "cpu" for key in spread.state_dict() if not key.startswith(layer)}
    dispatch_model(spread, places | {layer: "disk"}, offload_dir=tmp_path)
    assert next(spread.get_submodule(layer).parameters()).is_meta
    plain = model.translator()
    translator = Translator(spread, plain.setup, max_target_tokens=24, protect=False)
    assert translator.translate(ENGLISH[:2]) == plain.translate(ENGLISH[:2])


def test_a_device_map_reaches_transformers(simulmask, small):
    asked = "translate", *small, "device=cpu"
    spread = simulmask(*asked, "model.device_map=auto", stdin=b"Good day")
    assert spread.out == simulmask(*asked, stdin=b"Good day").out != ""
    assert "device map" in simulmask(*asked, "model.device_map=auto", "model.weights=packed").err
