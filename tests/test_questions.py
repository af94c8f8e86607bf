"""What a policy may know and ask, against the stock model."""

import gc
import re
from dataclasses import dataclass
from types import FunctionType, ModuleType

import numpy as np
import pytest
import torch

from simulmask import (
    Adaptive,
    Beam,
    InputError,
    LanguageModel,
    Logits,
    Lsg,
    Offline,
    Question,
    Taf,
    WaitK,
)
from simulmask.models.runner import StepInput
from simulmask.text.vocabulary import Vocabulary
from tests.support.models import tiny
from tests.support.tokenizers import ENGLISH

SENTENCE = "The museum is open every day except Monday."
WORDS = SENTENCE.split()


@dataclass
class Spy(Adaptive):
    """Wait-2, which notes all that it is told."""

    ask: object = lambda progress: []
    note: object = print
    watches: bool = False
    min_lag: int = 2

    def attention_layer(self, layers):
        return 1 if self.watches else None

    def hidden_layer(self, layers):
        return layers if self.watches else None

    def questions(self, progress):
        return self.ask(progress)

    def trusted(self, progress, drafts):
        self.note((progress, drafts[0]))
        return drafts[0]


def spied(translator, sentence=SENTENCE, settings=None, **options):
    seen = []
    policy = Spy(note=lambda one: seen.append(one), **options)
    (result,) = translator.translate([sentence], policy=policy, **settings or {})
    return seen, result


def stock_pass(model, translator, words, target):
    tape = translator.setup.layout.new_tape()
    for word in words:
        tape.read(f" {word}")
    inputs = {"input_ids": torch.tensor([[*tape.ids, *target]])}
    if model.stock.config.is_encoder_decoder:
        inputs = {
            "decoder_input_ids": inputs["input_ids"],
            "input_ids": torch.tensor([tape.encoder_ids]),
        }
    with torch.no_grad():
        return tape, model.stock(**inputs, output_attentions=True, output_hidden_states=True)


def assert_is_softmax_of(distribution, logits):
    allowed = torch.from_numpy(np.isfinite(distribution.log_probabilities))
    expected = torch.distributions.Categorical(logits=logits[allowed])
    np.testing.assert_allclose(distribution.log_probabilities[allowed], expected.logits, atol=1e-4)
    assert distribution.entropy == pytest.approx(expected.entropy().item(), abs=1e-4)


def test_a_policy_is_told_the_text_the_languages_and_the_fields():
    seen, result = spied(tiny("llama").wordy.translator(), settings={"fields": {"topic": 7}})
    assert len(seen) > 3
    for progress, _ in seen:
        assert list(progress.source) == WORDS[: progress.words_read]
        assert progress.target == "".join(
            one.text for one in result.chunks[: progress.chunks_written]
        )
        assert (progress.source_lang, progress.target_lang, progress.fields) == (
            "en",
            "fr",
            {"topic": "7"},
        )


def test_a_draft_tells_what_the_stock_model_would_whatever_the_controls():
    model = tiny("llama").wordy
    translator = model.translator(cache="recompute")
    seen, _ = spied(translator, settings={"logits": Logits(temperature=0.3)}, watches=True)
    target = []
    for progress, (chunk,) in (one for one in seen if one[1]):
        tape, output = stock_pass(model, translator, progress.source, [*target, *chunk.ids[:-1]])
        first = -len(chunk.ids)
        assert_is_softmax_of(chunk.distribution, output.logits[0, first])
        assert chunk.entropy == chunk.distribution.entropy > 0
        assert chunk.alternatives[0][0] == translator.setup.vocabulary.decode(chunk.ids[:1])
        np.testing.assert_allclose(chunk.hidden, output.hidden_states[-1][0, first], atol=1e-4)
        weights = output.attentions[1][0, :, first:].mean((0, 1))[tape.source_places]
        words = torch.tensor_split(weights, tape.word_ends[:-1])
        np.testing.assert_allclose(chunk.attention, [one.sum() for one in words], atol=1e-5)
        target += chunk.ids
    assert target


def varied(progress):
    shorter = max(progress.words_read - 2, 1)
    return [Question(shorter, chunks=0), Question(guess="at the sea", chunks=2), Question(1, "end")]


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_an_answer_is_the_stock_models_on_that_source(name):
    model = tiny(name).wordy
    translator, target = model.translator(cache="recompute"), []
    seen, _ = spied(translator, ask=varied)
    for progress, draft in seen:
        for question, answer in zip(varied(progress), progress.answers, strict=True):
            words = [*progress.source[: question.words], *question.guess.split()]
            assert_is_softmax_of(
                answer.distribution, stock_pass(model, translator, words, target)[1].logits[0, -1]
            )
            assert len(answer.draft) <= question.chunks
        target += [token for chunk in draft for token in chunk.ids]
    assert target


def test_with_the_cache_kept_a_shorter_source_is_one_that_had_stopped_there():
    translator, path = tiny("llama").wordy.translator(), []
    seen, _ = spied(translator, ask=varied)
    for progress, draft in seen:
        tape, read, last = translator.setup.layout.new_tape(), 0, varied(progress)[0].words
        for delay, ids in [*path, (last, [])]:
            for word in WORDS[read : (read := min(delay, last))]:
                tape.read(f" {word}")
            for token in ids:
                tape.write(token)
        fresh = tiny("llama").wordy.translator().engine.backend.compute(StepInput([tape])).logits[0]
        assert_is_softmax_of(progress.answers[0].distribution, fresh)
        path += [(progress.words_read, chunk.ids) for chunk in draft]
    assert len(path) > 3


@pytest.mark.parametrize(
    "settings", [{}, {"search": Beam(2)}, {"logits": Logits(guidance_scale=2)}]
)
@pytest.mark.parametrize(
    ("name", "cache"), [("llama", "keep"), ("t5", "keep"), ("t5", "recompute")]
)
def test_questions_cost_tokens_and_leave_no_trace(name, cache, settings):
    translator = tiny(name).wordy.translator(cache=cache)
    plain, asking = (spied(translator, settings=settings, ask=one)[1] for one in (Spy.ask, varied))
    assert asking.chunks == plain.chunks
    assert asking.computed_tokens > plain.computed_tokens
    assert translator.engine.backend.cache.held <= len(translator.setup.layout.prompt.prefix)


def test_questions_join_the_drafts_step(monkeypatch):
    translator, sizes = tiny("llama").wordy.translator(), []
    compute = translator.engine.backend.compute
    monkeypatch.setattr(
        translator.engine.backend,
        "compute",
        lambda one: sizes.append(len(one.tapes)) or compute(one),
    )
    spied(translator, ask=varied)
    assert sizes[0] == 4


def told(seen):
    def chunks(draft):
        return [(*vars(one).values(), one.entropy) for one in draft]

    return [
        repr(
            [
                progress,
                chunks(draft),
                [(chunks(one.draft), one.distribution.best()) for one in progress.answers],
            ]
        )
        for progress, draft in seen
    ]


@pytest.mark.parametrize(("name", "cache"), [("llama", "keep"), ("t5", "recompute")])
def test_nothing_unread_reaches_a_policy(name, cache):
    def early(sentence):
        translator = tiny(name).wordy.translator(cache=cache)
        seen, _ = spied(translator, sentence, ask=varied, watches=True)
        return [
            re.sub(r" at 0x\w+", "", one)
            for one in told(one for one in seen if one[0].words_read <= 5)
        ]

    assert early(SENTENCE) == early("The museum is open every night, but only to members.") != []


def test_no_object_that_a_policy_gets_leads_to_the_unread_source():
    seen, _ = spied(tiny("llama").wordy.translator(), ask=varied)
    waiting, met = [seen[0]], set()
    while waiting:
        if id(one := waiting.pop()) in met or isinstance(
            one, type | ModuleType | FunctionType | Vocabulary
        ):
            continue
        met.add(id(one))
        assert not (isinstance(one, str) and "Monday" in one)
        waiting += gc.get_referents(one)
    assert len(met) > 30


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda progress: [Question(progress.words_read + 1)], "3 words, but 2"),
        (lambda _: "?", "list of"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(InputError, match=message):
        spied(tiny("llama").translator(), ask=ask)


def test_a_policy_that_only_counts_pays_for_no_distribution(monkeypatch):
    monkeypatch.setattr("simulmask.decoding.logits.controls.Pipeline.untouched", None)
    assert tiny("llama").translator().translate([SENTENCE], policy=WaitK(2))[0].chunks


def test_a_model_in_a_policy_is_not_copied_for_each_sentence():
    policy = WaitK.__new__(type("Holder", (WaitK,), {}))
    vars(policy).update(vars(WaitK()), head=torch.nn.Linear(1, 1), state=[])
    own = tiny("llama").translator().open(policy=policy).policy
    assert (own.head is policy.head, own.state is policy.state) == (True, False)


@pytest.mark.parametrize("cache", ["keep", "recompute"])
def test_lsg_lies_between_its_bounds(cache):
    translator = tiny("llama").wordy.translator(cache=cache)

    def chunks(policy):
        return [one.chunks for one in translator.translate(ENGLISH[:4], policy=policy)]

    eager, never = (Lsg(1, delta, min_lag=2, max_lag=5) for delta in (0, 1e9))
    assert chunks(eager) == chunks(Lsg(0, 1e9, min_lag=2)) == chunks(WaitK(2))
    assert chunks(never) == chunks(WaitK(5)) != chunks(eager)


def test_lsg_writes_when_the_divergence_from_wait_1_is_large_enough():
    model = tiny("llama").wordy
    translator = model.translator(cache="recompute")
    first, *later = (
        torch.distributions.Categorical(
            logits=stock_pass(model, translator, WORDS[:n], [])[1].logits[0, -1]
        )
        for n in range(1, 6)
    )
    gains = [torch.distributions.kl_divergence(one, first).item() for one in later]
    (result,) = translator.translate([SENTENCE], policy=Lsg(1, max(gains) - 1e-3))
    assert result.delays[0] == 2 + gains.index(max(gains))


def test_taf_with_true_guesses_writes_the_offline_translation_at_once():
    translator = tiny("llama").wordy.translator(cache="recompute")

    def oracle(text, count):
        return [SENTENCE.removeprefix(text)] * 6 + [f" x{n}" for n in range(count - 6)]

    early, offline, outvoted = (
        translator.translate([SENTENCE], policy=one)[0]
        for one in (Taf(oracle), Offline(), Taf(oracle, share=1))
    )
    assert early.text == offline.text != translator.translate([SENTENCE], policy=WaitK(1))[0].text
    assert early.delays[0] == 1 < outvoted.delays[0]


@pytest.mark.parametrize("cache", ["keep", "recompute"])
def test_taf_guesses_by_any_causal_model_and_each_sentence_as_if_alone(tmp_path, cache):
    guesser = LanguageModel(str(tiny("gpt2").wordy.save(tmp_path)), tokens=3)
    state = torch.random.get_rng_state()
    assert guesser("The museum", 4) == guesser("The museum", 4) != guesser("The house", 4)
    assert torch.equal(state, torch.random.get_rng_state())
    translator = tiny("llama").wordy.translator(
        cache=cache, policy=Taf(guesser, 3, 0.5), max_target_tokens=8
    )
    assert translator.translate(ENGLISH[:2]) == [
        translator.translate([one])[0] for one in ENGLISH[:2]
    ]


@pytest.mark.slow
def test_both_from_the_command_line(simulmask, small, llama_folder):
    guesser = (
        f"policy.language_model.name={llama_folder}",
        "policy.samples=2",
        "policy.language_model.tokens=2",
    )
    for policy in (["policy=lsg"], ["policy=taf", *guesser]):
        assert simulmask("eval", *small, "data.limit=1", *policy).status == 0
    refused = simulmask(
        "eval", *small, "policy=taf", "policy.language_model.name=google-t5/t5-small"
    )
    assert refused.err.endswith("is no causal language model\n")
