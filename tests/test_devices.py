"""What a GPU needs, tested without one."""

import json
import os
import subprocess
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir

from simulmask import LanguageModel, Translator
from simulmask.attention import tile
from simulmask.attention.cache import CacheManager
from simulmask.cli.conf_folder import CONFIG_DIR
from simulmask.decoding.local import LocalBackend
from simulmask.media.sound_blocks import SoundBlock
from simulmask.models import hardware, kernels
from simulmask.models.capabilities import Capabilities
from simulmask.models.runner import StepInput
from tests.support.models import tiny
from tests.support.runs import TWO_RANKS, run
from tests.support.speech import TINY
from tests.support.streaming import next_logits
from tests.support.training import VALIDATION, arguments, history, weights

ROOT = Path(__file__).parents[1]


def tape_of(setup, text="The museum is open"):
    tape = setup.layout.new_tape()
    for word in text.split():
        tape.read(f" {word}")
    return tape


@pytest.mark.parametrize(
    ("name", "positions"),
    [("llama", "contiguous"), ("gemma2", "group"), ("t5", None), ("marian", None), ("m2m", None)],
)
def test_every_tensor_of_a_step_is_on_the_models_device(name, positions):
    """The meta device, like a GPU, refuses to compute with a tensor of the host's."""
    setup = tiny(name).setup(cache="keep", positions=positions)
    model = deepcopy(tiny(name).stock).to("meta")
    runner = setup.family.runner(model, setup.layout)
    runner._device = torch.device("meta")
    asked = StepInput([tape_of(setup), tape_of(setup, "Thanks")], None, [1], [1])
    output = runner.compute(CacheManager(), asked)
    assert all(one.is_meta for one in (output.logits, output.hidden[1], output.attention[1]))


def test_each_layers_keys_stay_on_its_own_device():
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    setup = tiny("llama").setup(cache="keep", positions="contiguous")
    model = deepcopy(tiny("llama").stock)
    for part in (model.model.layers[1], model.model.norm, model.lm_head):
        add_hook_to_module(part.to("meta"), AlignDevicesHook("meta"))
    runner = setup.family.runner(model, setup.layout)
    runner.compute(CacheManager(), StepInput([tape_of(setup)], attention_layers=[0, 1]))
    assert [keys.device.type for keys, _ in runner.key_values._layers.values()] == ["cpu", "meta"]


def test_a_replay_may_write_into_the_buffers_of_its_recording(monkeypatch):
    """With frozen weights those are inference tensors, which only inference mode may change."""
    monkeypatch.setenv("SIMULMASK_NATIVE", "0")

    def record(step, example):
        with torch.inference_mode():
            indices = example.clone()
        return lambda new: step(indices.copy_(new))

    translator, plain = (tiny("llama").translator(weights="packed") for _ in range(2))
    setup = translator.setup
    translator.engine.backend = LocalBackend(
        setup.family.runner(translator.model, setup.layout, record), Capabilities(), 1
    )
    assert translator.translate(["Good day"]) == plain.translate(["Good day"])


@pytest.mark.parametrize("user", ["translator", "language model", "whisper"])
def test_attention_never_goes_to_cudnn(monkeypatch, tmp_path, user):
    monkeypatch.setenv("SIMULMASK_NATIVE", "0")
    if user == "translator":
        work = partial(tiny("llama").translator().translate, ["Thanks"])
    elif user == "whisper":
        whisper = Translator.from_pretrained(TINY, target_lang="en", weights="stock")
        tape = whisper.setup.layout.new_tape()
        tape.read(SoundBlock(np.zeros(8000, np.float32)))
        work = partial(next_logits, whisper, tape)
    else:
        work = partial(LanguageModel(str(tiny("llama").save(tmp_path)), tokens=2), "The", 1)
    allowed, attend = set(), tile.scaled_dot_product_attention

    def watched(*given, **options):
        allowed.add(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*given, **options)

    for owner in (tile, torch.nn.functional):
        monkeypatch.setattr(owner, "scaled_dot_product_attention", watched)
    work()
    assert allowed == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_turned_scores_are_computed_in_float32(dtype, autocast):
    """Keys with a large common part, as real ones have: it must cancel in the softmax."""
    torch.manual_seed(0)
    query, key = (300 + torch.randn(5, 1, 8)).to(dtype), torch.randn(5, 1, 8) / 100
    key[..., 0] = 300
    key, value = key.to(dtype), torch.randn(5, 1, 8).to(dtype)
    every, seen = torch.arange(5)[None], torch.ones(1, 5, 5, dtype=torch.bool)
    turning = tile.Rotation(every, seen[:, 0], {0: lambda query, steps: query})
    attention = tile.TileAttention(
        tile.Tile(None, every, every, every, None), seen, rotation=turning
    )
    with torch.autocast("cpu", dtype, enabled=autocast):
        ours = attention.attend(query, key, value, tile.LayerOptions(0, 0.35))[0, :, 0]
    query, key, value = (one[:, 0].double() for one in (query, key, value))
    expected = (query @ key.T * 0.35).softmax(-1) @ value
    torch.testing.assert_close(ours.double(), expected, atol=0.03, rtol=0)


def test_packed_t5_in_float16(tmp_path):
    """transformers keeps one layer of each block in float32."""
    folder, logits = tiny("t5").save(tmp_path), []
    for layout in ("stock", "packed"):
        options = {"dtype": "float16", "weights": layout, "device": "cpu"}
        translator = Translator.from_pretrained(folder, target_lang="fr", **options)
        logits.append(next_logits(translator, tape_of(translator.setup)))
    torch.testing.assert_close(*logits, atol=0.05, rtol=0.02)


def test_arm_is_not_taken_for_x86(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert not kernels.is_x86_float32(torch.device("cpu"), torch.float32)


@pytest.mark.skipif(not hardware.is_x86(), reason="oneDNN's kernels are x86's")
@pytest.mark.parametrize(("shapes", "is_built_again"), [(20, False), (200, True)])
def test_onednn_keeps_the_code_for_few_shapes(shapes, is_built_again):
    program = f"""
import torch
from simulmask.models.hardware import keep_few_shapes
keep_few_shapes()
for rows in [*range(2, {shapes}), 2]:
    torch.ops.mkldnn._linear_pointwise(torch.ones(rows, 8), torch.ones(8, 8), None, "none", [], "")
"""
    own = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    own["ONEDNN_VERBOSE"] = "profile_create"
    log = subprocess.check_output([sys.executable, "-c", program], env=own, text=True)
    built = [line for line in log.splitlines() if "cache_miss" in line and "mb2ic8oc8" in line]
    assert len(built) == 1 + is_built_again


def test_an_allocator_without_glibcs_extensions(monkeypatch):
    asked = []
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr("ctypes.CDLL", lambda name: asked.append(name) or object())
    hardware.keep_freed_memory()
    assert asked


@pytest.mark.parametrize(
    ("has_gpu", "device", "gpus"), [(1, "auto", 1), (1, "cpu", 0), (0, "auto", 0)]
)
def test_ray_gives_each_job_a_gpu_of_its_own(monkeypatch, has_gpu, device, gpus):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(has_gpu))
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        config = compose("eval", ["launcher=ray", f"device={device}"], return_hydra_config=True)
    assert config.hydra.launcher.ray.remote.num_gpus == gpus


@pytest.mark.slow
def test_fsdp_with_lora_loads_once_validates_and_saves(simulmask, llama_folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    more = "lora.rank=2", *VALIDATION, "data.validation_limit=2", "train.validate_every=3"
    more += "position_offset=1990", "train.save_every=4"  # little room, so short outputs
    asked = arguments(llama_folder, *more, "train.keep_best=BLEU")
    done = run(
        *TWO_RANKS[:-1], "tests.support.fsdp_on_cpu", *asked, "parallel=fsdp", "output_dir=a"
    )
    assert [rank for rank in "01" if f"rank {rank} loads" in done.stdout] == ["0"]
    assert simulmask(*asked, "output_dir=b").status == 0
    for key in ("loss", "validation_loss"):
        assert history("a", key) == pytest.approx(history("b", key), abs=1e-3)
    assert "Keeping step 3" in done.stdout  # of 6: a tie goes to the earlier
    torch.testing.assert_close(weights("a"), weights("b"), atol=1e-3, rtol=0)
    assert simulmask("verify", "model.name=a", "data.limit=1").status == 0


@pytest.mark.slow
def test_the_gpu_script_runs_on_a_cpu_without_hub_or_hydra(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "hydra.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    run(sys.executable, ROOT / "scripts/check_gpu.py", "--toy", "--output", tmp_path / "toy.json")
    results = json.loads((tmp_path / "toy.json").read_text())
    checks = "exactness", "graphs", "replays", "copies", "training"
    assert all(results[name]["passed"] for name in checks)
    assert results["speed"]["8 stream(s)"]["times generate"] > 0
