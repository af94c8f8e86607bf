"""Several language pairs, weights, context and prompts: in training as in decoding."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest
import torch

from simulmask import InputError, ModelCard, Setup, Translator, UnevenSchedule, WaitK, WaitKSchedule
from simulmask.config.training import TrainOptions
from simulmask.corpora.corpus import SAMPLE_FOLDER, Corpus
from simulmask.decoding.context import Context
from simulmask.text.units import Unit, split_units
from simulmask.training.examples import Examples, RunDataset, blank_tape, replay
from simulmask.training.methods import METHODS, SimulMask, training_setup
from simulmask.training.pairs import Pairs
from simulmask.training.verification import verify
from tests.support.models import tiny
from tests.support.tokenizers import ENGLISH, FRENCH, GERMAN
from tests.support.training import arguments, history

BY_HEART = "batch_size=2", "schedule.k=3", "train.max_steps=160", "train.save_every=999"


def part(code, more=""):
    files = f"source:'{SAMPLE_FOLDER}/sample.en',reference:'{SAMPLE_FOLDER}/sample.{code}'"
    return f"{{{files},target_lang:{code}{more}}}"


def test_one_model_learns_two_pairs_and_names_them(train, simulmask):
    rows = [("en", "fr", "Good day", "Bonjour"), ("en", "de", "Good day", "Guten Tag")]
    lines = ["source_lang\ttarget_lang\tsource\treference", *map("\t".join, rows)]
    Path("both.tsv").write_text("\n".join(lines))
    outcome = train(
        "ck", *BY_HEART, data=["data.source=both.tsv", "data.validation_source=both.tsv"]
    )
    assert "2 pairs used (1 en to fr, 1 en to de)" in outcome.out
    assert history("ck", "validation_chrF") == [100]
    record = json.loads(Path("ck/simulmask.json").read_text())
    assert (record["format_version"], record["language_pairs"]) == (2, [["en", "fr"], ["en", "de"]])

    assert simulmask("translate", "model.name=ck", stdin=b"Good day").out == "Bonjour\n"
    german = simulmask("translate", "model.name=ck", "target_lang=German", stdin=b"Good day")
    assert german.out == "Guten Tag\n"
    both = ["Good day", ("Good day", {"target_lang": "de"})]
    texts = [one.text for one in Translator.from_pretrained("ck").translate(both)]
    assert texts == ["Bonjour", "Guten Tag"]
    with pytest.raises(InputError, match="trained on en to fr, en to de"):
        Setup.resolve(ModelCard.load("ck"), target_lang="it")
    Setup.resolve(ModelCard.load("ck", override=["target_lang"]), target_lang="it")
    assert simulmask("verify", "model.name=ck", "data.source=both.tsv").status == 0


def test_a_mix_is_drawn_by_its_weights(train, monkeypatch):
    drawn, draw = [], RunDataset.__getitem__

    def noted(dataset, position):
        drawn.append((example := draw(dataset, position)).pair.languages[1])
        return example

    monkeypatch.setattr(RunDataset, "__getitem__", noted)
    mix = f"data.mix=[{part('fr', ',weight:1')},{part('de', ',weight:3,limit:4')}]"
    assert (
        "(16 en to fr, 4 en to de)"
        in train("ck", "batch_size=5", "train.max_steps=8", data=[mix]).out
    )
    assert Counter(drawn) == {"fr": 10, "de": 30}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([f"data.mix=[{part('fr', ',weight:1')},{part('de')}]"], "has a weight, or none"),
        ([f"data.mix=[{part('fr', ',weight:0')}]"], "a weight in data.mix"),
        ([f"data.mix=[{part('fr', ',wieght:1')}]"], "wieght"),
        ([f"data.mix=[{part('fr')}]", "data.source=a.en"], "names its own source"),
        (["data.mix=a.en"], "data.mix takes a list"),
        (
            [f"data.mix=[{part('fr')},{part('de')}]", "prompt.template={source} ="],
            "the same for fr and de",
        ),
    ],
)
def test_a_faulty_mix_is_refused(simulmask, llama_folder, data, message):
    outcome = simulmask(*arguments(llama_folder, "output_dir=ck", data=data))
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def setup_for(method, **asked):
    model = tiny("llama")
    card = ModelCard.of(model.stock, model.tokenizer)
    return training_setup(card, METHODS[method](), target_lang="fr", **asked)


@pytest.mark.parametrize("method", ["simulmask", "conversational", "offline"])
def test_context_is_on_the_tape_as_in_decoding_and_carries_no_loss(method):
    setup = setup_for(method)
    pair = Pairs(Corpus("", ENGLISH[:3], FRENCH[:3]), setup).with_context(2, 1)
    assert pair.context == Context.of([(split_units(ENGLISH[1], Unit.WORD), FRENCH[1])], setup)
    reads = METHODS[method]().reads(pair, WaitKSchedule(2), Random())
    example = replay(blank_tape(setup, pair), pair, reads)
    assert sorted(set(example.predicted)) == list(range(len(pair.target_ids)))
    assert (example.words_read[0], example.words_read[-1]) == (reads[0], len(pair.words))
    if method != "conversational":
        text = setup.vocabulary.decode([*pair.context.target, *pair.target_ids])
        assert text.strip() == " ".join(FRENCH[1:3])
    found = verify(tiny("llama").stock, setup, WaitK(2), [pair])
    assert max(found.mismatch, found.leak) < 1e-4


def test_context_stays_within_a_document_and_the_length():
    corpus = Corpus("", list("abcdef"), [*"ABC", "", *"EF"], docids=["1", "2", "", "", "", ""])
    pairs = Pairs(corpus, setup := setup_for("simulmask"))
    contexts = ["".join(pairs.with_context(index, 9).context.words) for index in range(5)]
    assert contexts == ["", "", " b", "", " e"]
    tight = Pairs(corpus, setup, max(pairs.lengths))
    assert not any(tight.with_context(index, 9).context.words for index in range(5))
    examples = Examples(
        Pairs(Corpus("", [*"abc"], [*"ABC"]), setup), SimulMask(), WaitKSchedule(), 2
    )
    assert {len(examples.draw(2, str(seed)).pair.context.words) for seed in range(30)} == {0, 1, 2}


@pytest.mark.slow
def test_a_model_trained_with_context_uses_it_in_a_talk(train, simulmask):
    Path("a.en").write_text("A cat.\nIt is.\nA dog.\nIt is.\n")
    Path("a.de").write_text("Katze.\nSie ist.\nHund.\nEr ist.\n")
    Path("a.ids").write_text("1\n1\n2\n2\n")
    data = "target_lang=de", "data.source=a.en", "data.reference=a.de", "data.docids=a.ids"
    train("ck", *BY_HEART, "batch_size=4", "train.max_steps=300", "train.context=1", data=data)
    talk = "translate", "model.name=ck", "segment=auto", "segment.context=1"
    assert simulmask(*talk, stdin=b"A cat. It is.").out.split() == ["Katze.", "Sie", "ist."]
    assert simulmask(*talk, stdin=b"A dog. It is.").out.split() == ["Hund.", "Er", "ist."]


def test_examples_and_fields_are_learnt_as_they_are_decoded(train, simulmask):
    Path("a.tsv").write_text("en\tde\ttone\nHello\tGuten Tag\tformal\nHello\tHi\tcasual\n")
    prompt = (
        "prompt.template=({tone}) {source} =",
        "prompt.examples=[[Yes,Ja]]",
        "prompt.chat=false",
    )
    train("ck", *BY_HEART, *prompt, data=["target_lang=de", "data.source=a.tsv"])
    shown = simulmask("trace", "model.name=ck", "+fields.tone=casual", stdin=b"Hello").out
    assert "Yes = Ja" in shown
    for tone, expected in {"formal": "Guten Tag\n", "casual": "Hi\n"}.items():
        outcome = simulmask("translate", "model.name=ck", f"+fields.tone={tone}", stdin=b"Hello")
        assert outcome.out == expected


def test_weights_are_met_in_every_epoch():
    random = Random(0)
    weights = [random.uniform(0.1, 3) for _ in ENGLISH]
    corpus = Corpus("", ENGLISH, GERMAN, weights=weights)
    examples = Examples(Pairs(corpus, setup_for("simulmask")), SimulMask(), WaitKSchedule())
    dataset, size = RunDataset(examples, 1, TrainOptions()), len(ENGLISH)
    for epoch in range(3):
        drawn = Counter("".join(dataset[epoch * size + n].pair.words).strip() for n in range(size))
        expected = torch.tensor(weights) / sum(weights) * size
        assert (torch.tensor([drawn[one] for one in ENGLISH]) - expected).abs().max() < 1


def test_an_uneven_schedule_keeps_near_the_diagonal():
    pairs = Pairs(Corpus("", ENGLISH, FRENCH), setup_for("simulmask"))
    strides = set()
    for index in range(len(pairs)):
        pair, reads = pairs[index], UnevenSchedule([2], 1).reads(pairs[index], Random(index))
        words, pace = len(pair.words), len(pair.words) / len(pair.chunks)
        assert all(abs(read - min(t * pace + 2, words)) <= 1.5 for t, read in enumerate(reads))
        strides |= set(torch.tensor(reads).diff().tolist())
    assert {0, 1, 2, 3} <= strides
    assert min(strides) == 0
