"""Guessed tokens save steps, and change nothing else."""

import random

import pytest

from simulmask import AlignAtt, Confidence, HoldN, LocalAgreement, Logits, Sample, WaitK
from simulmask.decoding.search import Forced
from tests.support.models import tiny
from tests.support.streaming import target_ids
from tests.support.tokenizers import ENGLISH, FRENCH

SETTINGS = [
    {"policy": WaitK(1)},
    {"policy": HoldN(2), "logits": Logits(no_repeat_ngram_size=2)},
    {"policy": LocalAgreement(), "search": Sample(3)},
    {"policy": AlignAtt(max_lag=4), "max_target_tokens": 7},
    {"policy": Confidence(0.05, max_lag=3)},
]


def translate(translator, sentences, *, budget):
    """-> the results, and the steps that they took"""
    backend, steps = translator.engine.backend, []
    backend.guesser.budget, compute = budget, backend.compute
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "compute", lambda asked: steps.append(None) or compute(asked))
        return translator.translate(sentences), len(steps)


@pytest.mark.parametrize("cache", ["keep", "recompute"])
@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt2", "t5", "m2m"])
def test_results_and_counts_of_work_stay_the_same(name, cache):
    translator = tiny(name).wordy.translator(cache=cache, batch_size=2, max_target_tokens=14)
    sentences = [(text[:30], own) for text, own in zip(ENGLISH, SETTINGS, strict=False)]
    plain, steps = translate(translator, sentences, budget=0)
    guessed, fewer = translate(translator, sentences, budget=16)
    assert guessed == plain
    assert fewer <= steps


def test_guesses_that_are_partly_wrong_leave_no_trace():
    translator, chance = tiny("llama").wordy.translator(batch_size=2), random.Random(0)
    sentences = list(zip(ENGLISH, SETTINGS, strict=False))
    plain, _ = translate(translator, sentences, budget=0)
    guess = translator.engine.guesser.guess
    translator.engine.guesser.guess = lambda *given: [
        token if chance.random() < 0.7 else chance.randrange(300) for token in guess(*given)
    ]
    assert translate(translator, sentences, budget=16)[0] == plain


@pytest.mark.parametrize(("policy", "most"), [(WaitK(1), 8), (HoldN(2), 11)])
def test_a_sentence_of_known_words_takes_few_steps(policy, most):
    """About one for each of the six reads, and one for each word that is drafted first."""
    model, source, target = tiny("llama"), "a b c d e f", "the museum opens"
    search = Forced({source: target_ids(model, target)})
    translator = model.translator(search=search, policy=policy, max_target_tokens=None)
    _, steps = translate(translator, [source], budget=0)  # it learns the words all the same
    (result,), fewer = translate(translator, [source], budget=16)
    assert result.text == target
    assert fewer <= most < steps


def test_guesses_keep_within_the_budget_of_the_cache():
    model = tiny("llama")
    search = Forced({ENGLISH[0]: target_ids(model, FRENCH[0])})
    translator = model.translator(search=search, policy=HoldN(3), max_target_tokens=None)
    asked, compute = [], translator.engine.backend.compute
    translator.engine.backend.compute = lambda one: (
        asked.append(len(one.tapes[0].ids)) or compute(one)
    )
    expected, _ = translate(translator, ENGLISH[:1], budget=0)
    translator.engine.backend.cache.budget = longest = max(asked)
    translator.engine.guesser.guess = lambda _, most: [5] * most
    assert translate(translator, ENGLISH[:1], budget=16)[0] == expected
    assert max(asked) == longest


def test_a_search_that_fails_on_a_guessed_row_fails_its_sentence():
    class Fragile(Forced):
        def choose(self, scores, branches):
            if len(branches[0].target_ids) == 5 and branches[0].words_read > 1:
                raise KeyError("broken")
            return super().choose(scores, branches)

    model = tiny("llama")
    search = Fragile({ENGLISH[0]: target_ids(model, FRENCH[0])})
    translator = model.translator(search=search, policy=HoldN(4))
    with pytest.raises(KeyError, match="broken"):
        translator.translate(ENGLISH[:1])
