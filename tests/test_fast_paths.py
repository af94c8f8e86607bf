"""Packed weights and replayed steps. The exactness tests run on packed weights too."""

import random
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from simulmask import Beam, InputError, Translator, WaitK, pack_weights
from simulmask.attention import cache
from simulmask.attention.packing import Packing, Span
from simulmask.attention.padding import Demand
from simulmask.decoding.local import LocalBackend
from simulmask.decoding.search import Forced
from simulmask.models import kernels
from simulmask.models.capabilities import Capabilities
from simulmask.models.runner import StepInput
from simulmask.models.weights import PackedLinear
from tests.support.models import POSITIONED, tiny
from tests.support.streaming import (
    LogitRecorder,
    assert_same_logits,
    force,
    next_logits,
    target_ids,
)
from tests.support.tokenizers import ENGLISH, FRENCH

CPU = torch.device("cpu")
PAIRS = list(zip(ENGLISH[:5], FRENCH[:5], strict=True))
REPLAYABLE = [name for name in (*POSITIONED, "bloom") if not name.startswith(("falcon", "gpt2"))]
on_x86 = pytest.mark.skipif(not kernels.is_x86_float32(CPU, torch.float32), reason="needs x86")
on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def kept_logits(recording):
    return torch.stack([row.logits for source, _ in PAIRS for row in recording.kept(source)]).cpu()


@on_x86
@pytest.mark.parametrize("published", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("scale", [1e-7, 0.02, 1e6])
def test_a_kernel_is_as_exact_as_float32(published, scale):
    """Weights too fine, too small or too large for 16 bits must not be stored in them."""
    torch.manual_seed(0)
    weight = torch.randn(70, 96).to(published).float() * 2 ** torch.tensor(scale).log2().round()
    inputs, bias = torch.randn(1, 5, 96) * 1e5, torch.randn(70)
    expected = inputs.double() @ weight.double().T + bias
    error = kernels.exact_kernel(weight, bias)(inputs) - expected
    assert error.norm() < 1e-6 * expected.norm()


@on_x86
@pytest.mark.parametrize("shape", [(15,), (17,), (1, 31), (131, 1), (3, 67)])
def test_padded_rows_leave_no_trace(shape):
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(70, 96), torch.randn(70), torch.randn(*shape, 96)
    outputs = kernels.exact_kernel(weight, bias)(inputs)
    torch.testing.assert_close(outputs, inputs @ weight.T + bias, atol=1e-4, rtol=0)


@on_x86
def test_int8_is_close_and_the_same_in_any_batch():
    torch.manual_seed(0)
    weight, bias = torch.randn(70, 96), torch.randn(70)
    inputs = torch.randn(4, 96) * torch.tensor([[0.0], [1], [30], [1e4]])
    kernel = kernels.int8_kernel(weight, bias)
    outputs, expected = kernel(inputs), inputs @ weight.T + bias
    assert ((outputs - expected).norm(dim=1) < 0.03 * expected.norm(dim=1)).all()
    assert torch.equal(outputs, torch.cat([kernel(row[None]) for row in inputs]))


@on_x86
@pytest.mark.parametrize("dtype", ["float32", "auto"])
def test_loading_packs_every_layer_and_keeps_no_second_copy(llama_folder, dtype):
    model = Translator.from_pretrained(
        llama_folder, target_lang="fr", dtype=dtype, device=CPU
    ).model
    assert isinstance(model.lm_head, PackedLinear)
    matrices = [name for name, weight in model.named_parameters() if weight.dim() > 1]
    assert matrices == ["model.embed_tokens.weight"]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_fused_projections_in_other_formats(dtype):
    stock = deepcopy(tiny("qwen2").stock).to(dtype)
    pack_weights(packed := deepcopy(stock), "packed")
    ids = torch.arange(9)[None]
    tolerance = 0.2 if dtype is torch.bfloat16 else 1e-6
    torch.testing.assert_close(packed(ids).logits, stock(ids).logits, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["model.weights=int4"], "auto, stock, packed or int8"),
        (["model.weights=int8", "model.dtype=bfloat16"], "int8 needs"),
        (["cuda_graphs=true", "device=cpu"], "needs a CUDA device"),
    ],
)
def test_a_fast_path_that_cannot_run_is_refused(simulmask, small, settings, message):
    outcome = simulmask("eval", *small, *settings)
    assert outcome.status == 2
    assert message in outcome.err


@on_x86
def test_int8_results_are_never_mixed_with_exact_ones(simulmask, small):
    run = "eval", *small, "data.limit=2", "output_dir=run", "device=cpu"
    assert simulmask(*run, "model.weights=int8").status == 0
    assert "model.weights=int8, not exact" in simulmask(*run).err


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_every_token_finds_itself_in_its_tile(seed, is_padded):
    chance = random.Random(seed)
    sizes = [
        (chance.randrange(700), chance.choice([1, 1, 2, 4, 5, 16, 17])) for _ in range(seed + 1)
    ]
    spans, tokens = [], []
    for number, (start, length) in enumerate(sizes):
        ids = range(len(tokens), len(tokens) + length)
        spans.append(
            Span(ids, start, 1000 * number + np.arange(start + length), [1] * (start + length))
        )
        tokens += [(number, start + step) for step in range(length)]
    sizes = Demand(spans, len(tokens)).sizes(1 + seed % 3 / 2) if is_padded else None
    packing = Packing.of(spans, CPU, tokens[::-1], sizes)
    assert not sizes or (packing.sizes == sizes and Demand(spans, len(tokens)).fits(sizes))
    ids, tiles = packing.ids.tolist(), packing.tiles
    assert (
        ids[: len(tokens)]
        == list(range(len(tokens)))
        == packing.wanted[: len(tokens)].tolist()[::-1]
    )
    assert packing.per_token([tile.rows for tile in tiles]).tolist() == ids
    blocks = [1000 * tokens[one][0] + tokens[one][1] for one in ids]
    own_keys = packing.per_token([tile.blocks.gather(1, tile.places) for tile in tiles])
    assert own_keys.tolist() == packing.blocks.tolist() == blocks
    real = [
        rows[:count] for tile in tiles for rows, count in zip(tile.rows, tile.counts, strict=True)
    ]
    assert sorted(torch.cat(real).tolist()) == list(range(len(tokens)))
    for tile in tiles:  # no span is shown another's keys, or many more than its own
        assert (tile.blocks // 1000 == tile.blocks[:, :1] // 1000).all()
        most = max(2 * (tile.groups == 1).sum(1).min(), 512)
        assert tile.blocks.shape[1] <= (2 * most + 64 if is_padded else most)


class Tracer:
    """Like a CUDA graph, a trace repeats tensor operations and nothing else."""

    def __init__(self):
        self.replayed = 0

    def __call__(self, step, example):
        trace = make_fx(step)(example)  # raises if a value is read back to the host
        assert "lift_fresh" not in trace.code, "a value goes from the host to the device"

        def replay(indices):
            self.replayed += 1
            return trace(indices)

        return replay


@pytest.fixture
def traced(monkeypatch):
    monkeypatch.setenv("SIMULMASK_NATIVE", "0")  # as on a GPU

    def trace(translator):
        setup, tracer = translator.setup, Tracer()
        assert setup.card.admission.replays
        runner = setup.family.runner(translator.model, setup.layout, tracer)
        translator.engine.backend = LocalBackend(
            runner, Capabilities(), translator.engine.backend.batch_size
        )
        return tracer

    return trace


@pytest.mark.parametrize("name", REPLAYABLE)
def test_a_recorded_step_serves_other_tokens_and_blocks(traced, name):
    translator, plain = (tiny(name, layers=1).translator(weights="stock") for _ in range(2))
    tracer = traced(translator)
    for word in (" is", " the", " a"):
        tape = translator.setup.layout.new_tape()
        tape.read(word)
        assert_same_logits(next_logits(translator, tape.fork()), next_logits(plain, tape))
    assert tracer.replayed == 3


@pytest.mark.slow
def test_replayed_steps_equal_plain_ones(traced):
    model = tiny("llama", layers=1)
    options = {"setup": model.setup(cache="keep", positions="contiguous"), "batch_size": 3}
    _, plain, _ = force(model, PAIRS, **options)
    recording = LogitRecorder(Forced({source: target_ids(model, text) for source, text in PAIRS}))
    translator = model.translator(
        search=recording, weights="stock", max_target_tokens=None, **options
    )
    tracer = traced(translator)
    translator.translate([source for source, _ in PAIRS])
    assert tracer.replayed > 20
    assert_same_logits(kept_logits(recording), kept_logits(plain))


@pytest.mark.parametrize("mode", ["keep", "recompute"])
@pytest.mark.parametrize("name", ["gemma2", "bloom"])
def test_spans_that_are_cut_into_lines_give_the_same_logits(monkeypatch, name, mode):
    monkeypatch.setenv("SIMULMASK_NATIVE", "0")
    monkeypatch.setattr("simulmask.attention.padding._QUERIES", [2])
    translator, plain, _ = force(tiny(name), PAIRS, cache=mode, weights="stock")
    setup, expected = translator.setup, kept_logits(plain)
    runner = setup.family.runner(translator.model, setup.layout, lambda step, _: step)
    translator.engine.backend = LocalBackend(runner, Capabilities(), 3)
    plain.rows.clear()
    translator.translate([source for source, _ in PAIRS])
    assert_same_logits(kept_logits(plain), expected)


def test_replays_survive_a_cache_that_grows(traced, monkeypatch):
    monkeypatch.setattr(cache, "_LEAST_CAPACITY", 8)
    model = tiny("llama", layers=1).wordy
    options = {"search": Beam(2), "weights": "stock", "max_target_tokens": 8}
    translator, plain = model.translator(**options), model.translator(**options)
    tracer = traced(translator)
    for sentences in (["Thanks a lot"], ["Good day", "The museum is open"], ["See you there"]):
        assert translator.translate(sentences) == plain.translate(sentences)
    assert tracer.replayed > 5


@pytest.mark.parametrize("name", ["t5", "gpt2"])
def test_a_model_that_cannot_be_recorded_is_refused(name):
    with pytest.raises(InputError, match="cannot record"):
        tiny(name).translator(cuda_graphs=True)


def test_8bit_weights_are_not_recorded(llama_folder):
    options = {"target_lang": "fr", "dtype": "float32", "device": "cpu", "weights": "8bit"}
    translator = Translator.from_pretrained(llama_folder, **options)
    with pytest.raises(InputError, match="cannot record 8bit"):
        Translator(translator.model, translator.setup, cuda_graphs=True)
    with pytest.raises(InputError, match="cannot record 8bit"):
        Translator.from_pretrained(llama_folder, **options, cuda_graphs=True)


@pytest.mark.parametrize(("budget", "blocks"), [(None, 16 * 128), (1500, 1500)])
def test_recordings_reserve_the_cache_within_its_budget(monkeypatch, budget, blocks):
    monkeypatch.setenv("SIMULMASK_NATIVE", "0")
    translator = tiny("llama", layers=1).translator(weights="stock")
    setup = translator.setup
    runner = setup.family.runner(translator.model, setup.layout, lambda step, _: step)
    tapes = [setup.layout.new_tape() for _ in range(16)]
    for tape in tapes:
        tape.read(" museum" * (70 // len(setup.vocabulary.encode(" museum"))))
    runner.compute(cache.CacheManager(budget), StepInput(tapes))
    assert runner.key_values.capacity == blocks


@on_gpu
@pytest.mark.parametrize(
    ("name", "cuda_graphs"),
    [
        *((name, False) for name in ("llama", "gemma2", "bloom", "t5", "marian", "m2m")),
        *((name, True) for name in REPLAYABLE),
    ],
)
def test_a_gpu_equals_the_cpu(name, cuda_graphs):
    model = tiny(name)
    translator, on_cpu, _ = force(model, PAIRS, policy=WaitK(3))
    recording = LogitRecorder(on_cpu.search)
    pack_weights(copy := deepcopy(model.stock).cuda(), "packed")
    options = {"search": recording, "batch_size": 3, "cuda_graphs": cuda_graphs}
    Translator(copy, translator.setup, **options).translate([source for source, _ in PAIRS])
    assert_same_logits(kept_logits(recording), kept_logits(on_cpu), tolerance=1e-3)


def test_the_benchmark_runs_without_a_hub(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    import benchmark

    monkeypatch.setattr(sys, "argv", ["", "--model=tiny", "--sentences=4", "--every=2"])
    peer, ours = (
        benchmark.measure(benchmark.arguments(), benchmark.Entry(one, 1, "float32"))
        for one in ("generate", "engine")
    )
    assert peer.words == ours.words > 10
    assert ours.operations > 0
