"""The engine against stock transformers, in float32, for every family."""

import random
from itertools import cycle, product

import pytest
import torch

from simulmask import Offline, Policy, WaitK
from simulmask.policies import Action
from simulmask.text.chunker import split_chunks
from tests.support import oracles
from tests.support.models import ALIBI, ALL, ENCODER_DECODER, POSITIONED, tiny
from tests.support.streaming import (
    assert_same_logits,
    criteria,
    force,
    logits_after_rollback,
    target_ids,
    token_ids,
)
from tests.support.tokenizers import ENGLISH, FRENCH

# Of unlike lengths, with a source shorter than k and a target that ends before its source does.
PAIRS = [*zip(ENGLISH[:3], FRENCH[:3], strict=True), ("Thanks", "Merci bien"), (ENGLISH[8], "Oui")]
# One for each way to attend: plain, in a window, with ALiBi, and the two kinds of encoder-decoder.
UNLIKE = ["llama", "gemma2", "bloom", "t5", "marian"]
ENGINES = [*product(ALL, ["keep"]), *product(UNLIKE, ["recompute"])]


def wait_k_schedule(translator, source, target, k):
    """Words seen by the row that predicts each token. The end token sees them all."""
    length = len(source.split())
    chunks = split_chunks(target, criteria(translator))
    return [min(k + t, length) for t, chunk in enumerate(chunks) for _ in chunk.ids] + [length]


@pytest.mark.parametrize(("name", "k"), [*zip(POSITIONED | ENCODER_DECODER, cycle([1, 3]))])
def test_kept_cache_equals_a_stock_pass(name, k):
    model = tiny(name)
    translator, recording, _ = force(model, PAIRS, policy=WaitK(k), batch_size=3)
    layout = translator.setup.layout
    for source, text in PAIRS:
        target = target_ids(model, text)
        seen = wait_k_schedule(translator, source, target, k)
        given = model.stock, layout.prompt, oracles.word_ids(translator, source), target, seen
        if name in POSITIONED:
            expected = oracles.masked_pass(*given, layout.positions.offset)
        else:
            expected = oracles.step_by_step(*given)
        rows = recording.kept(source)
        assert [row.words_read for row in rows] == seen
        assert_same_logits(torch.stack([row.logits for row in rows]), expected)


GAP_FREE = [
    *((name, "contiguous") for name in POSITIONED if name != "gpt2"),
    *((name, "alibi") for name in ALIBI),
]


@pytest.mark.parametrize(("layers", "policy"), [(1, WaitK(2)), (2, Offline())])
@pytest.mark.parametrize(("name", "positions"), GAP_FREE)
def test_gap_free_schemes_give_stock_distances(name, positions, layers, policy):
    """With one layer, or with nothing hidden, a kept key is the same as a recomputed one."""
    model = tiny(name, layers)
    setup = model.setup(cache="keep", positions=positions)
    assert_rows_equal_fresh_passes(model, setup=setup, policy=policy)


@pytest.mark.parametrize(("name", "positions"), GAP_FREE)
def test_gap_free_schemes_equal_the_stock_model_on_a_spliced_cache(name, positions):
    """Several layers, and source that earlier target tokens never saw."""
    model = tiny(name)
    setup = model.setup(cache="keep", positions=positions)
    translator, recording, _ = force(model, PAIRS[:2], setup=setup, policy=WaitK(2))
    for source, text in PAIRS[:2]:
        target, words = target_ids(model, text), oracles.word_ids(translator, source)
        seen = wait_k_schedule(translator, source, target, 2)
        expected = oracles.spliced_cache(model.stock, setup.layout.prompt, words, target, seen)
        assert_same_logits(torch.stack([row.logits for row in recording.kept(source)]), expected)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_the_comparison_fails_on_a_logit_that_is_not_finite(bad):
    ours = torch.tensor([*[0.0] * 50, bad])
    for expected in (torch.zeros(51), ours):
        with pytest.raises(AssertionError):
            assert_same_logits(ours, expected)


@pytest.mark.parametrize("name", ALL)
def test_recompute_equals_the_stock_model_on_each_prefix(name):
    assert_rows_equal_fresh_passes(tiny(name), cache="recompute", policy=WaitK(2))


def assert_rows_equal_fresh_passes(model, **options):
    translator, recording, _ = force(model, PAIRS[2:], **options)
    for source, text in PAIRS[2:]:
        words, target = oracles.word_ids(translator, source), target_ids(model, text)
        for row in recording.rows[source]:
            expected = oracles.fresh_pass(
                model.stock,
                translator.setup.layout.prompt,
                words[: row.words_read],
                target[: row.written],
            )
            assert_same_logits(row.logits, expected)


@pytest.mark.parametrize("name", ALL)
def test_offline_equals_greedy_generate(name):
    model = tiny(name)
    translator = model.translator(cache="recompute", policy=Offline())
    ours, results = token_ids(translator, ENGLISH[:4])
    assert ours == [oracles.generate(model.stock, translator, one)[0][0] for one in ENGLISH[:4]]
    assert any(result.chunks for result in results)


@pytest.mark.parametrize(("name", "cache"), ENGINES)
def test_a_batch_equals_its_sentences_run_singly(name, cache):
    sentences = [*ENGLISH[:2], "", "Thanks", ENGLISH[15]]
    translator = tiny(name).translator(cache=cache, batch_size=3)
    batch = translator.translate(sentences)
    single = tiny(name).translator(cache=cache, batch_size=1)
    assert batch == [single.translate([sentence])[0] for sentence in sentences]
    assert len({result.text for result in batch}) > 2


@pytest.mark.parametrize(("name", "cache"), ENGINES)
def test_an_unread_word_changes_nothing(name, cache):
    first = "The museum is open every day except Monday."
    second = "The museum is open unbelievably, on Tuesdays and also on all other days."
    pairs = [(source, "de la de la de la de") for source in (first, second)]
    _, recording, _ = force(tiny(name), pairs, cache=cache, policy=WaitK(1))
    rows = list(zip(recording.kept(first), recording.kept(second), strict=True))
    shared = sum(one.words_read <= 4 for one, _ in rows)
    assert shared >= 4
    for one, other in rows[:shared]:
        assert_same_logits(one.logits, other.logits)
    if name != "mistral":  # whose window has left the source behind by then
        assert not torch.allclose(*(row.logits for row in rows[shared]), atol=1e-4)


@pytest.mark.parametrize(("name", "dropped"), [*product(ALL, [9]), *product(UNLIKE, [0, 1, 14])])
def test_rollback_equals_a_fresh_pass(name, dropped):
    """Nine tokens reach past the window, and 14 are all."""
    model = tiny(name)
    translator = model.translator(cache="recompute")
    target, kept = target_ids(model, FRENCH[0])[:14], 14 - dropped
    words = oracles.word_ids(translator, ENGLISH[0])
    expected = oracles.fresh_pass(model.stock, translator.setup.layout.prompt, words, target[:kept])
    assert_same_logits(
        logits_after_rollback(translator, ENGLISH[0].split(), target, kept), expected
    )


class Erratic(Policy):
    def __init__(self, seed):
        self.random = random.Random(seed)

    def decide(self, progress):
        return self.random.choice(list(Action))


@pytest.mark.parametrize("seed", range(6))
def test_any_schedule_equals_one_masked_pass(seed):
    """Many streams, so that the cache grows, slots are reused and tiles have gaps."""
    model = tiny(["llama", "gemma3"][seed % 2])
    chance = random.Random(seed)
    pairs = {
        " ".join(chance.choices(" ".join(ENGLISH).split(), k=chance.randint(1, 25))): text
        for text in FRENCH
    }
    translator, recording, _ = force(
        model, pairs.items(), policy=Erratic(seed), batch_size=chance.randint(2, 12)
    )
    layout = translator.setup.layout
    for source, text in pairs.items():
        rows = recording.kept(source)
        expected = oracles.masked_pass(
            model.stock,
            layout.prompt,
            oracles.word_ids(translator, source),
            target_ids(model, text),
            [row.words_read for row in rows],
            layout.positions.offset,
        )
        assert_same_logits(torch.stack([row.logits for row in rows]), expected)


@pytest.mark.parametrize("name", ENCODER_DECODER)
def test_the_encoder_gets_what_its_tokenizer_would_give(name):
    model = tiny(name)
    tape = model.setup().layout.new_tape()
    for word in ENGLISH[1].split():
        tape.read(f" {word}")
    task = "translate English to French: " if "t5" in name else ""
    assert tape.encoder_ids == model.tokenizer(task + ENGLISH[1]).input_ids


def test_the_prefix_is_encoded_once():
    translator = tiny("llama").translator(batch_size=4)
    translator.engine.guesser.budget, fed = 0, []
    translator.model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: fed.append(inputs[0][0].tolist())
    )
    results = translator.translate(ENGLISH)
    prefix = list(translator.setup.layout.prompt.prefix)
    assert not any(row[i : i + len(prefix)] == prefix for row in fed for i in range(len(row)))
    assert sum(map(len, fed)) == sum(result.computed_tokens for result in results)
