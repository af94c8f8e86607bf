"""Rollouts, and the end marker: what was streamed is what one masked pass gives."""

import pickle
from copy import deepcopy
from dataclasses import dataclass

import pytest
import torch

from simulmask import (
    Adaptive,
    Beam,
    Confidence,
    InputError,
    LocalAgreement,
    Logits,
    Offline,
    Question,
    ReadWrite,
    Sample,
    Talk,
    Translator,
    WaitK,
    Wording,
)
from simulmask.corpora.corpus import Corpus
from simulmask.decoding.results import Finished
from simulmask.text.segmenter import Lines
from simulmask.training.pairs import Pairs
from simulmask.training.verification import verify, verify_context
from tests.support.models import tiny
from tests.support.streaming import force
from tests.support.tokenizers import ENGLISH, FRENCH

SOURCES = ["The museum is open every day.", "Thanks a lot", "Go"]


@dataclass
class Borrowing(Adaptive):
    """Writes what the model would have, under another source."""

    def questions(self, progress):
        return [Question(progress.words_read - 1, chunks=2), Question(guess="on Monday", chunks=2)]

    def trusted(self, progress, drafts):
        return [*(answer.draft for answer in progress.answers), ()][progress.words_read % 3]


MODES = {
    "kept": ("llama", {"cache": "keep"}),
    "contiguous": ("llama", {"cache": "keep", "positions": "contiguous"}),
    "recomputed": ("llama", {"cache": "recompute"}),
    "turns": ("llama", {"cache": "keep", "turns": True}),
    "alibi": ("bloom", {"cache": "keep", "positions": "alibi_unmodified"}),
    "t5": ("t5", {"cache": "recompute"}),
    "t5 kept": ("t5", {"cache": "keep"}),
    "marian kept": ("marian", {"cache": "keep"}),
    "nllb kept": ("nllb", {"cache": "keep"}),
}
WAYS = [
    {"policy": WaitK(2), "search": Sample(seed=1), "logits": Logits(temperature=2.0)},
    {"policy": Offline(), "max_target_tokens": 3},
    {"policy": LocalAgreement(), "search": Beam(3)},
    {"policy": Confidence(0.02), "search": Sample(seed=2), "protect": True, "tail": 0},
    {"policy": Borrowing(min_lag=-5), "search": Sample(seed=3)},
]


def translator_for(mode, marks_end=False):
    name, options = MODES[mode]
    model = tiny(name).wordy if name in ("llama", "bloom") else tiny(name)
    setup = model.setup(**options).amended(marks_end=marks_end)
    return model.translator(setup, weights="stock", max_target_tokens=14)


def assert_agree(translator, rollouts):
    for rollout, scores in zip(rollouts, translator.log_probs(rollouts), strict=True):
        assert len(rollout.ids) == len(rollout.reads) == len(scores)
        torch.testing.assert_close(scores, torch.tensor(rollout.log_probs), atol=1e-3, rtol=0)


@pytest.mark.parametrize("marks_end", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_one_pass_gives_what_was_streamed(mode, marks_end):
    translator = translator_for(mode, marks_end)
    results = translator.translate([(source, way) for way in WAYS for source in SOURCES])
    assert any(result.capped for result in results)
    assert sum(len(result.rollout.ids) for result in results) > 50
    assert_agree(translator, [pickle.loads(pickle.dumps(result.rollout)) for result in results])


def test_a_rollout_is_the_stock_models_on_each_prefix_with_its_gradient():
    model, wording = tiny("llama"), Wording("{source} =")
    setup = model.setup(prompt=wording)
    translator, _, (result,) = force(
        model, [("a b c", " de la")], setup=setup, policy=WaitK(1), weights="stock"
    )
    rollout, stock, encode = result.rollout, deepcopy(model.stock), model.tokenizer.encode
    assert model.tokenizer.decode(rollout.ids) == " de la</s>"
    assert rollout.reads == [1, 2, 3]
    prompts = [" a =", " a b = de", " a b c = de la"]
    rows = torch.stack([stock(torch.tensor([encode(text)])).logits[0, -1] for text in prompts])
    expected = rows.log_softmax(-1)[range(3), rollout.ids]
    torch.testing.assert_close(torch.tensor(rollout.log_probs), expected, atol=1e-4, rtol=0)
    expected.sum().backward()
    translator.log_probs([rollout])[0].sum().backward()
    for ours, theirs in zip(translator.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("mode", ["kept", "recomputed", "turns", "t5 kept"])
def test_context_own_languages_and_several_sentences_are_part_of_it(mode):
    translator = translator_for(mode, marks_end=True)
    events = Talk(translator, Lines(context=2), policy=Confidence(0.02)).follow(
        ["\n".join(SOURCES)]
    )
    rollouts = [event.translation.rollout for event in events if isinstance(event, Finished)]
    own = {"target_lang": "de", "protect": True, "max_target_tokens": 99}
    (line,) = translator.translate([("It is open. We go there.", own)])
    assert len(rollouts) == 3
    assert_agree(translator, [*rollouts, line.rollout])


def test_a_translator_learns_from_its_default_weights_and_then_uses_the_new_ones(llama_folder):
    translator = Translator.from_pretrained(
        llama_folder, target_lang="fr", dtype="float32", max_target_tokens=6
    )
    (before,) = translator.translate(SOURCES[:1])
    optimiser = torch.optim.SGD(translator.parameters(), 0.1)
    translator.log_probs([before.rollout])[0].sum().backward()
    optimiser.step()
    (after,) = translator.translate(SOURCES[:1])
    assert after.rollout.ids != before.rollout.ids
    assert_agree(translator, [after.rollout])


def test_weights_that_were_packed_on_purpose_give_no_gradient():
    translator = tiny("llama").translator(weights="packed")
    rollouts = [result.rollout for result in translator.translate(SOURCES)]
    with torch.no_grad():
        assert_agree(translator, rollouts)
    with pytest.raises(InputError, match="weights='stock'"):
        translator.log_probs(rollouts)


@pytest.mark.parametrize("policy", [WaitK(2), ReadWrite(3, 2)])
@pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "alibi"])
def test_training_equals_streaming_with_the_end_marker(mode, policy):
    name, options = MODES[mode]
    setup = tiny(name).setup(**options).amended(marks_end=True)
    pairs = list(Pairs(Corpus("", [ENGLISH[0], "a b", "a b c d e"], [*FRENCH[:2], "de"]), setup))
    found = verify(deepcopy(tiny(name).stock), setup, policy, pairs)
    assert max(found.mismatch, found.leak) < 1e-4
    if mode in ("kept", "recomputed", "turns"):
        assert (
            max(found.from_stock, verify_context(tiny(name).stock, setup, policy, pairs)[0]) < 1e-4
        )


@pytest.mark.parametrize(
    ("options", "tape"),
    [
        ({"cache": "keep"}, " a = de b\n la le"),
        ({"cache": "recompute"}, " a b\n = de la le"),
    ],
)
def test_the_marker_arrives_with_the_read_that_finds_the_source_over(options, tape):
    model = tiny("llama")
    setup = model.setup(prompt=Wording("{source} ="), **options).amended(marks_end=True)
    _, _, (result,) = force(model, [("a b", " de la le")], setup=setup, policy=WaitK(1))
    ids = result.rollout.lines(setup.layout)[-1].ids
    assert model.tokenizer.decode(ids) == tape.replace("de b", "b de")


def test_an_encoder_gets_its_end_token_only_with_a_whole_source():
    setup = tiny("t5").setup()
    plain, marked = (setup.amended(marks_end=marks).layout.new_tape() for marks in (False, True))
    for tape in (plain, marked):
        tape.read(" the")
    assert [*marked.encoder_ids, tiny("t5").tokenizer.eos_token_id] == plain.encoder_ids
    marked.close()
    assert marked.encoder_ids == plain.encoder_ids


def test_a_question_may_suppose_that_the_source_is_over():
    translator, seen = translator_for("kept", marks_end=True), []

    class Asking(WaitK):
        def questions(self, progress):
            return [Question(chunks=0, is_whole=is_whole) for is_whole in (False, True)]

        def select(self, progress, drafts):
            seen.append([answer.distribution.log_probabilities for answer in progress.answers])
            return drafts[0]

    translator.translate(["a b c d"], policy=Asking(2))
    (whole,) = translator.translate(["a b"], policy=Offline())
    going_on, over = (scores[whole.rollout.ids[0]] for scores in seen[0])
    assert over == pytest.approx(whole.rollout.log_probs[0], abs=1e-4)
    assert going_on != pytest.approx(over, abs=1e-2)


def test_packed_weights_are_never_saved_in_part(llama_folder, tmp_path):
    how = {"target_lang": "fr", "dtype": "float32", "weights": "packed"}
    translator = Translator.from_pretrained(llama_folder, **how)
    with pytest.raises(InputError, match="cannot be saved"):
        translator.model.save_pretrained(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()
