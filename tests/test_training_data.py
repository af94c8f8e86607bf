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
from simulmask.models.family import History
from simulmask.models.masked_pass import MaskedPass
from simulmask.training.examples import Examples, RunDataset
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
    assert (record["format_version"], record["language_pairs"]) == (3, [["en", "fr"], ["en", "de"]])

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


def examples_for(method, corpus, context, history=History.KEPT, max_length=None):
    pairs = Pairs(corpus, setup_for(method).amended(history=history), max_length)
    return Examples(pairs, METHODS[method](), WaitKSchedule(2), context)


@pytest.mark.parametrize("history", [History.KEPT, History.JOINED])
@pytest.mark.parametrize("method", ["simulmask", "conversational", "offline"])
def test_context_is_on_the_tape_as_in_decoding(method, history):
    examples = examples_for(method, Corpus("", ENGLISH[:3], FRENCH[:3]), 2, history)
    pair = (example := examples.draw(2, "", earlier=2)).pair
    assert [turn.text for turn in pair.context] in (FRENCH[:2], FRENCH[1:2])  # as there is room
    assert len(example.rows) == len(pair.target_ids)
    first = len(pair.words) if method == "offline" else 2
    assert (example.words_read[0], example.words_read[-1]) == (first, len(pair.words))
    found = verify(tiny("llama").stock, examples.pairs.setup, WaitK(2), [pair])
    assert max(found.mismatch, found.leak) < 1e-4


@pytest.mark.parametrize("method", list(METHODS))
def test_a_passage_has_a_loss_on_each_sentence_and_costs_its_tokens(method):
    examples = examples_for(method, Corpus("", ENGLISH[:3], FRENCH[:3]), 2)
    batch = [examples.draw(index, "", earlier=index) for index in range(3)]
    model, computed = tiny("llama").stock, []
    masked = MaskedPass(model, examples.pairs.setup)
    apart = torch.cat([masked.logits([example]) for example in batch])
    with model.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: computed.append(given[0].numel())
    ):
        assert torch.allclose(masked.logits(batch), apart, atol=1e-4)
    most = 2 if method == "prefix" else 1  # its cut sentences come again, whole
    assert len(batch[-1].ids) <= computed[0] <= most * len(batch[-1].ids)


def test_passages_stay_within_a_document_and_the_length():
    corpus = Corpus("", list("abcdefg"), [*"ABC", "", *"EFG"], docids=["1", "2", *[""] * 5])
    examples = examples_for("simulmask", corpus, 1)
    cuts = {tuple(map(len, examples.passages(Random(seed)))) for seed in range(30)}
    assert cuts == {(1, *one, *other) for one in [(1, 1), (2,)] for other in [(1, 2), (2, 1)]}
    tight = examples_for("simulmask", corpus, 1, max_length=max(examples.pairs.lengths))
    assert not tight.draw(2, "", earlier=1).pair.context
    epoch = RunDataset(examples, 3, TrainOptions(epochs=1))
    assert sorted(epoch[at].pair.words[0] for at in range(6)) == [f" {word}" for word in "abcefg"]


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
