"""Turns given as data, encoder-decoders, and targets that a teacher writes."""

import json
from pathlib import Path

import pytest
import torch

from simulmask import (
    AlignmentSchedule,
    InputError,
    Learned,
    Markers,
    Offline,
    Translator,
    WaitK,
    Wording,
    fine_tune,
    load_run,
)
from simulmask.corpora.corpus import Corpus
from simulmask.models.masked_pass import MaskedPass
from simulmask.training.examples import Examples
from simulmask.training.methods import Conversational, OfflineTuning
from simulmask.training.objectives.supervised import Supervised
from simulmask.training.pairs import Pairs
from simulmask.training.turns import with_turns
from tests.support.colours import COLOURS, NOUNS, QUICK, SOURCES, TARGETS
from tests.support.models import tiny
from tests.support.tokenizers import ENGLISH, GERMAN
from tests.support.training import DATA, VALIDATION, arguments, history, weights

TURNS = [
    (
        ["we", "see", f"{colour} {noun}", "now too"],
        ["nous", "voyons", f"{chose} {own}", "ici aussi"],
    )
    for colour, own in COLOURS.items()
    for noun, chose in NOUNS.items()
]


def test_each_marker_carries_a_loss_and_each_target_token_one_row():
    model = tiny("llama")
    setup = model.setup(cache="keep", turns=True, prompt=Wording("en: {source}\nfr:"))
    setup = setup.amended(marks_turns=True)
    corpus = with_turns(Corpus("", ["a b|c | d"], ["de la | | le"]), "|", setup)
    assert (corpus.sources, corpus.references) == (["a b c d"], ["de la le"])
    example = Examples(Pairs(corpus, setup), Conversational(), AlignmentSchedule()).draw(0, "")
    decode = model.tokenizer.decode
    assert decode(example.ids) == "en: a b\nfr: de la\nen: c d\nfr: le"
    assert decode(example.labels) == " de la le</s>"
    cues = [decode([example.ids[place], token]) for place, token in sorted(example.cues)]
    assert cues == [" a b", " b\n", " la</s>", " c d", " d\n"]
    scores = model.stock(torch.tensor([example.ids])).logits[0].log_softmax(-1)
    wanted = [*zip(example.rows, example.labels, strict=True), *example.cues]
    loss = Supervised(MaskedPass(model.stock, setup)).loss([example])
    torch.testing.assert_close(loss, -sum(scores[place] for place in wanted))


@pytest.mark.slow
def test_a_policy_follows_the_markers_that_were_learnt(simulmask, llama_folder):
    rows = [json.dumps({"en": source, "fr": target}) for source, target in TURNS]
    Path("turns.jsonl").write_text("\n".join(rows))
    outcome = simulmask(
        *("train", f"model.name={llama_folder}", "target_lang=fr", "model.dtype=float32"),
        *("method=conversational", "data.source=turns.jsonl", "data.turns=|", "batch_size=6"),
        *("train.max_steps=300", "train.learning_rate=1e-2", "train.save_every=999"),
        *("prompt.template={source} =", "output_dir=ck"),
    )
    assert outcome.status == 0, outcome.err
    translator = Translator.from_pretrained("ck", policy=Markers(), dtype="float32")
    results = translator.translate(SOURCES)
    assert [result.text for result in results] == TARGETS
    assert {tuple(result.delays) for result in results} == {(1, 2, 4, 4, 6, 6)}
    with torch.no_grad():
        (scores,) = translator.log_probs([results[0].rollout])
    assert scores.tolist() == pytest.approx(results[0].rollout.log_probs, abs=1e-3)
    assert simulmask("verify", "model.name=ck", "data.limit=1").status == 0
    with pytest.raises(InputError, match="has learnt no markers"):
        Translator.from_pretrained(llama_folder, target_lang="fr", policy=Markers())


@pytest.mark.parametrize(
    ("pair", "message"), [(("a | b", "c"), "2 source turns, but 1"), (("a", "c"), "no source")]
)
def test_turns_that_do_not_match_are_refused(llama_folder, tmp_path, pair, message):
    with pytest.raises(InputError, match=message):
        fine_tune(llama_folder, pair[:1], pair[1:], turns="|", output_dir=tmp_path, **QUICK)


@pytest.mark.parametrize("name", ["t5", "marian", "nllb"])
def test_an_encoder_decoders_loss_is_the_stock_one(name):
    model, setup = tiny(name), tiny(name).setup()
    examples = Examples(Pairs(Corpus("", ENGLISH[:3], GERMAN[:3]), setup), OfflineTuning(), None)
    batch, expected = [examples.draw(index, "") for index in range(3)], 0
    for example in batch:
        forced = setup.layout.prompt.separator[1:]
        source, labels = torch.tensor(example.sources[:1]), [*forced, *example.labels]
        scores = model.stock(source, labels=torch.tensor([labels])).logits[0].log_softmax(-1)
        expected -= scores[range(len(labels)), labels][len(forced) :].sum()
    loss = Supervised(MaskedPass(model.stock, setup)).loss(batch)
    torch.testing.assert_close(loss, expected, atol=1e-3, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("t5", ["method=prefix", "lora.rank=4", "decision.label=regret", "decision.sentences=2"]),
        ("t5", ["method=simulmask", "train.gradient_checkpointing=true"]),
        ("marian", ["method=offline"]),
        ("nllb", ["method=prefix", "lora.rank=4"]),
    ],
)
def test_an_encoder_decoder_learns_and_runs_as_it_was_trained(train, simulmask, name, more):
    base = tiny(name).save("base")
    few = "data.limit=2", "data.validation_limit=1", "batch_size=2", "train.max_steps=20"
    settings = *few, *(own.replace("sample.de", "sample.fr") for own in (*DATA, *VALIDATION))
    train("ck", *more, *settings, "train.dropout=false", model=base, data=("target_lang=fr",))
    assert history("ck")[-1] < 0.9 * history("ck")[0]
    command = "eval", "model.name=ck", "model.dtype=float32", "data.limit=1"
    assert simulmask(*command, "output_dir=run").status == 0
    if name == "t5":  # the others' head is tied again as it loads
        assert [load_run("run").scores["chrF"]] == history("ck", "validation_chrF")
    assert simulmask("verify", "model.name=ck", "data.limit=1").status == 0
    if "decision.label=regret" in more:
        assert simulmask(*command, "policy=learned", "output_dir=learned").status == 0
        assert simulmask("export", "model.name=ck", "output_dir=whole").status == 0


@pytest.mark.parametrize("name", ["t5", "llama"])
def test_a_frozen_model_gets_a_decision_and_translates_as_before(tmp_path, name):
    base, label = tiny(name).save(tmp_path / "base"), {"label": "regret", "sentences": 3}
    tuned = fine_tune(
        base, SOURCES, output_dir=tmp_path / "ck", freeze="translator", decision=label, **QUICK
    )
    how = {"target_lang": "fr", "dtype": "float32", "max_target_tokens": 12}
    before, after = (Translator.from_pretrained(model, **how) for model in (base, tuned))
    for settings in ({}, {"about": "cats"} if name == "llama" else {"policy": Offline()}):
        assert after.translate(SOURCES, **settings) == before.translate(SOURCES, **settings)
    assert after.translate(SOURCES, policy=Learned(0.5))


def test_a_teachers_translations_are_the_targets_and_are_kept(decided, simulmask, llama_folder):
    Path("a.en").write_text("\n".join([SOURCES[0], "", *SOURCES[1:]]))
    Path("a.fr").write_text("\n".join([TARGETS[0], "", *TARGETS[1:]]))

    def train(folder, *more):
        data = "target_lang=fr", "data.source=a.en"
        return simulmask(*arguments(llama_folder, f"output_dir={folder}", *more, data=data))

    assert train("plain", "data.reference=a.fr").status == 0
    assert train("taught", f"teacher={decided}").status == 0
    torch.testing.assert_close(weights("taught"), weights("plain"), atol=0, rtol=0)

    log = Path("taught/teacher/instances.log")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:4]))
    outcome = train("taught", f"teacher={decided}")
    assert "2 of 6 sentences are left" in outcome.err
    assert "already trained" in outcome.out
    rash = f"teacher=model.name={decided} policy=wait_k policy.k=1"
    assert "trained with teacher=" in train("taught", rash).err
    assert train("taught", rash, "overwrite=true").status == 0
    assert load_run("taught/teacher").sentences[0].delays[:2] == [1, 2]
    for line, message in [("policy.nothing=1", "teacher: "), ("data.limit=1", "leave out data")]:
        assert message in train("other", f"teacher={line}").err
    assert not Path("other").exists()


def test_a_model_teaches_itself_and_its_delays_may_be_the_schedule(decided, tmp_path):
    seen = []

    def noting(batch):
        seen.extend(batch.words_read[batch.opens_chunk].view(-1, 7)[:, :6].tolist())
        return batch.logits.sum(-1)

    how = {"max_steps": 1, "loss": noting, **QUICK}
    fine_tune(decided, SOURCES, output_dir=tmp_path / "self", teacher="self", **how)
    assert [line.prediction for line in load_run(tmp_path / "self/teacher").sentences] == TARGETS
    teacher, seen[:] = Translator.from_pretrained(decided, policy=WaitK(2), dtype="float32"), []
    how |= {"teacher": teacher, "schedule": AlignmentSchedule()}
    fine_tune(decided, SOURCES, output_dir=tmp_path / "timed", **how)
    assert seen == [[2, 3, 4, 5, 6, 6]] * 6
