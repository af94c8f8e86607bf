"""The stock tier's cache: copies of the model's own state, held to stock forward passes."""

import random
from copy import deepcopy
from functools import cache

import pytest
import torch
from transformers import AutoConfig, GenerationConfig, Lfm2ForCausalLM

from simulmask import Beam, Lines, LocalAgreement, Talk, WaitK
from simulmask.attention.cache import CacheManager
from simulmask.corpora.corpus import Corpus
from simulmask.models.admission import admit
from simulmask.models.architecture import miniature
from simulmask.models.resuming import ResumingRunner, Resumption, Stride
from simulmask.models.runner import StepInput, TokenPlace
from simulmask.models.stock import StockRunner
from simulmask.policies import Lsg
from simulmask.training.pairs import Pairs
from simulmask.training.verification import verify_context
from tests.support.models import Tiny, tiny
from tests.support.streaming import assert_same_logits, force
from tests.support.tokenizers import ENGLISH, FRENCH, load
from tests.test_context import LINES, finished, forced

pytestmark = pytest.mark.filterwarnings("ignore:.*stock tier")
LAYERS = {
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention"], "head_dim": 64},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], "num_local_experts": 0},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba": {"hidden_size": 128},
}
SENTENCES = ["Thanks a lot for that", "Good day", "It is open today, they say"]
PAIRS = list(zip(ENGLISH[:3], FRENCH, strict=False))


@cache
def hybrid(name):
    ids = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 3}
    config = AutoConfig.for_model(name, num_hidden_layers=2, **LAYERS[name], **ids)
    model = miniature(config, vocabulary=len(load("byte_level")), seed=2)
    model.generation_config = GenerationConfig(**ids)
    return Tiny(model, load("byte_level"))


def translator_of(name="lfm2", **options):
    options = {"max_target_tokens": 12, "policy": WaitK(2), **options}
    return hybrid(name).wordy.translator(cache="recompute", weights="stock", **options)


def without_cache(translator):
    """Whole passes, whatever its tapes count as cached."""
    translator.engine.backend.runner = StockRunner(translator.model, batches=True)
    return translator


def shown(results):
    assert not any(result.error for result in results)
    return [(result.chunks, [r["added"] for r in result.revisions or ()]) for result in results]


def fed_to(model):
    """A list that takes the shape of each pass."""
    shapes = []
    model.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: shapes.append(given[0].shape)
    )
    return shapes


@pytest.mark.parametrize("name", LAYERS)
def test_admission_finds_a_cache_that_batches(name):
    stride, batches = admit(hybrid(name).stock.config).resumption
    assert batches
    assert (stride is Stride.WIDE) == (name != "mamba")  # whose wide scan starts from nothing


def faulty(fault):
    class Faulty(Lfm2ForCausalLM):
        def forward(self, input_ids, **inputs):
            output = super().forward(input_ids=input_ids, **inputs)
            if inputs.keys() & {"cache", "past_key_values"} and fault(*input_ids.shape):
                output.logits = 1.01 * output.logits
            return output

    return Faulty


@pytest.mark.parametrize(
    ("fault", "way"),
    [
        (lambda lines, width: width > 1, Resumption(Stride.SINGLE, batches=True)),
        (lambda lines, width: lines > 1, Resumption(Stride.WIDE, batches=False)),
        (lambda lines, width: True, None),
    ],
)
def test_admission_keeps_to_what_a_model_does_right(fault, way):
    assert admit(hybrid("lfm2").stock.config, faulty(fault)).resumption == way


@pytest.mark.parametrize(
    ("name", "way"),
    [
        *((name, None) for name in LAYERS),
        ("lfm2", Resumption(Stride.SINGLE, batches=True)),
        ("lfm2", Resumption(Stride.WIDE, batches=False)),
    ],
)
def test_any_reads_rollbacks_forks_and_evictions_give_the_stock_rows(name, way):
    model, rng = hybrid(name), random.Random(0)
    setup = model.setup(cache="recompute")
    runner = ResumingRunner(deepcopy(model.stock), way or setup.card.admission.resumption)
    manager = CacheManager(retain=runner.retain)
    tapes = [setup.layout.new_tape() for _ in range(5)]
    for _ in range(9):
        tapes[rng.randrange(5)] = rng.choice(tapes).fork()
        for tape in tapes:
            if (chance := rng.random()) < 0.4:
                tape.read(" " + " ".join(rng.sample(ENGLISH[0].split(), rng.randint(1, 3))))
            elif chance < 0.6:
                tape.rewind(rng.randint(0, tape.written))
            elif chance < 0.7:
                tape.evict()
            for _ in range(rng.choice([1, 1, 2, 7])):
                tape.write(rng.randrange(10, 200))
        manager.recount(tapes)
        assert len(runner.states) <= 1 + 4 * len(tapes)
        places = [range(max(tape.cached, len(tape.ids) - 2), len(tape.ids)) for tape in tapes]
        rows = [TokenPlace(number, place) for number, own in enumerate(places) for place in own]
        output = runner.compute(manager, StepInput(tapes, rows, hidden_layers=[1]))
        passes = [
            model.stock(torch.tensor([tape.ids]), use_cache=False, output_hidden_states=True)
            for tape in tapes
        ]
        assert_same_logits(output.logits, torch.stack([passes[n].logits[0, at] for n, at in rows]))
        states = [passes[n].hidden_states[1][0, at] for n, at in rows]
        assert_same_logits(output.hidden[1], torch.stack(states))
        for tape in tapes:
            tape.mark_cached()


@pytest.mark.parametrize(
    "options",
    [
        {"policy": LocalAgreement()},  # which guesses
        {"search": Beam(3)},
        {"policy": Lsg()},  # which asks questions
        {"tail": 0},
        {"max_cache_tokens": 48},
    ],
    ids=str,
)
def test_decoding_equals_that_without_a_cache_and_frees_its_states(options):
    translator = translator_of(**options)
    results = translator.translate(SENTENCES)
    assert shown(results) == shown(without_cache(translator_of(**options)).translate(SENTENCES))
    assert any(len(result.chunks) > 2 for result in results)
    assert len(translator.engine.backend.runner.states) <= 1  # the prompt's


def test_a_pass_that_wants_no_row_goes_through_packed_weights():
    packed = hybrid("lfm2").wordy.translator(cache="recompute", policy=WaitK(5), weights="auto")
    stock = translator_of(policy=WaitK(5), max_target_tokens=24)
    assert shown(packed.translate(SENTENCES)) == shown(stock.translate(SENTENCES))


@pytest.mark.parametrize("error", [RuntimeError, torch.OutOfMemoryError])
@pytest.mark.filterwarnings("ignore:out of memory")
def test_a_pass_that_fails_halfway_spoils_no_state(error):
    translator = translator_of()
    fed, failures = fed_to(translator.model), []

    def fail(*_):
        if len(fed) > 6 and fed[-1][0] > 1 and len(failures) < 2:
            failures.append(len(fed))
            raise error

    translator.model.model.layers[1].register_forward_hook(fail)
    assert shown(translator.translate(SENTENCES)) == shown(translator_of().translate(SENTENCES))
    assert failures


@pytest.mark.parametrize("search", [{}, {"search": Beam(2)}], ids=str)
def test_every_pass_is_counted(search):
    translator = translator_of(**search)
    translator.engine.guesser.budget, fed = 0, fed_to(translator.model)
    results = translator.translate(SENTENCES)
    assert sum(shape.numel() for shape in fed) == sum(one.computed_tokens for one in results)
    assert max(lines for lines, _ in fed) >= 3


def test_it_computes_little_more_than_the_packed_tier():
    packed = Tiny(tiny("llama").stock, load("byte_level"))
    ours, theirs = (
        force(model, PAIRS, cache="recompute", weights="stock", policy=WaitK(3))[2]
        for model in (hybrid("lfm2"), packed)
    )
    for own, other in zip(ours, theirs, strict=True):
        more = own.computed_tokens - other.computed_tokens
        assert 0 <= more == own.reencoded_tokens - other.reencoded_tokens
        assert more < other.computed_tokens / 4


@pytest.mark.parametrize("name", LAYERS)
def test_a_talks_window_equals_stock_passes_as_it_moves(name):
    setup = (model := hybrid(name)).setup(cache="recompute")
    pairs = Pairs(Corpus("", SENTENCES, ["Merci bien", "Bonjour", "Il est ouvert"]), setup)
    mismatch, tokens = verify_context(deepcopy(model.stock), setup, WaitK(2), list(pairs))
    assert mismatch < 1e-4
    assert tokens > 15


def test_a_talk_keeps_its_earlier_sentences_in_a_few_states():
    setup = hybrid("lfm2").setup(cache="recompute")
    own = translator_of(search=forced(setup), max_target_tokens=200)
    none = sum(done.computed_tokens for done in finished(Talk(own, Lines()), LINES))
    talk, computed, held = Talk(own, Lines(context=4)), 0, []
    for line in LINES.splitlines(keepends=True) * 2:
        talk.feed(line)
        events = talk.catch_up()
        computed += sum(e.translation.computed_tokens for e in events if hasattr(e, "translation"))
        held.append(len(own.engine.backend.runner.states))
    assert none < computed / 2 < 1.5 * none
    assert 1 < max(held) <= 5
