"""Going on from a checkpoint or an adapter, exporting it, and keeping the best step."""

import json
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from simulmask import ModelCard
from simulmask.models.loading import load_weights
from simulmask.training.loop import Validation
from simulmask.training.trainer import PackedTrainer
from tests.support.training import VALIDATION, arguments, history, weights

FROZEN = "train.learning_rate=1e-12"  # each loss then tells only of the start and of the batch
IDS = torch.tensor([[5, 60, 7, 80]])


def logits(folder):
    return load_weights(folder, ModelCard.load(folder), dtype="float32")(IDS).logits


def test_more_steps_take_the_batches_that_would_have_come_next(train):
    train("whole", FROZEN)
    train("a", FROZEN, "train.max_steps=1")
    train("b", FROZEN, "train.max_steps=3", model="a")
    train("c", FROZEN, "train.max_steps=2", model="b")
    assert history("a") + history("b") + history("c") == pytest.approx(history("whole"))
    assert len(set(history("whole"))) == 6

    train("other", FROZEN, "data.limit=9", "train.max_steps=2", model="b")
    train("fresh", FROZEN, "data.limit=9", "train.max_steps=2")
    assert history("other") == pytest.approx(history("fresh"))


def test_a_finished_run_says_how_to_go_on(train, simulmask, llama_folder):
    train("ck", "train.max_steps=1")
    refusal = simulmask(*arguments(llama_folder, "output_dir=ck")).err
    assert "train.max_steps=1, not 6" in refusal
    assert "to go on from it, give model.name=ck" in refusal


@pytest.mark.parametrize("base", [[], ["lora.load_in_4bit=true"]])
def test_an_adapter_goes_on_and_exports_as_it_was(train, simulmask, llama_folder, base):
    train("first", "lora.rank=4", "lora.alpha=16", "positions=contiguous", *base)
    train("same", "lora.rank=4", FROZEN, "train.max_steps=1", model="first")
    torch.testing.assert_close(weights("same"), weights("first"))
    train("more", "lora.rank=4", "train.max_steps=2", model="first")
    assert ModelCard.load("more").base == str(llama_folder)
    assert ModelCard.load("more").record == ModelCard.load("first").record
    assert (logits("more") - logits("first")).abs().max() > 1e-2

    assert simulmask("export", "model.name=more", "output_dir=whole").status == 0
    stock = AutoModelForCausalLM.from_pretrained("whole")
    torch.testing.assert_close(stock(IDS).logits, logits("more"), atol=1e-4, rtol=0)
    card = ModelCard.load("whole")
    assert (card.base, card.record.cache, card.record.positions) == (None, "keep", "contiguous")
    torch.testing.assert_close(logits("whole"), logits("more"), atol=1e-4, rtol=0)


def test_what_cannot_go_on_or_be_exported_is_refused(train, simulmask, llama_folder):
    train("ck", "lora.rank=4", "train.max_steps=1")
    for more, message in [
        (["lora.rank=2"], "this adapter has lora.rank=4"),
        (["lora.rank=4", "lora.alpha=3"], "this adapter has lora.alpha=8"),
        (["lora.rank=4", "lora.modules=[q_proj]"], "this adapter has lora.modules="),
    ]:
        assert message in simulmask(*arguments("ck", "output_dir=next", *more)).err
    assert simulmask("export", "model.name=ck", "output_dir=whole").status == 0
    Path("mine").mkdir()
    Path("mine/config.json").write_text("{}")
    for name, folder, message in [
        ("whole", "again", "a whole model already"),
        ("ck", "ck", "holds the adapter or its base"),
        ("ck", llama_folder, "holds the adapter or its base"),
        ("ck", "whole", "add overwrite=true"),
        ("ck", "mine", "simulmask did not write it"),
    ]:
        outcome = simulmask("export", f"model.name={name}", f"output_dir={folder}")
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    again = "model.name=ck", "output_dir=whole", "overwrite=true", "model.dtype=bfloat16"
    assert simulmask("export", *again).status == 0
    assert {one.dtype for one in weights("whole").values()} == {torch.bfloat16}


@pytest.fixture
def scripted(monkeypatch):
    """Validation at step 2, 4, ... finds these; it is the weights that tell which step it is."""
    steps, save = [], PackedTrainer.training_step

    def counted(trainer, *more, **options):
        steps.append(trainer.state.global_step + 1)
        return save(trainer, *more, **options)

    def run(self, model, batch_size):
        score = {2: 5, 4: 9, 6: 7, 8: 9, 10: 8, 12: 20}[steps[-1]]
        return {"loss": -score, "BLEU": score}

    monkeypatch.setattr(PackedTrainer, "training_step", counted)
    monkeypatch.setattr(Validation, "run", run)
    steady = "train.lr_schedule=constant_with_warmup", "train.warmup=0"
    return *steady, *VALIDATION, "train.validate_every=2", "train.save_every=1"


@pytest.mark.parametrize(("score", "more"), [("bleu", []), ("loss", ["lora.rank=2"])])
def test_it_stops_early_with_the_best_weights(train, scripted, score, more):
    train("four", *scripted, *more, "train.max_steps=4")
    best = *scripted, *more, "train.max_steps=12", f"train.keep_best={score}"
    assert "Keeping step 4" in train("best", *best, "train.patience=3").out
    assert history("best", "validation_BLEU") == [5, 9, 7, 9, 8]
    torch.testing.assert_close(weights("best"), weights("four"), atol=0, rtol=0)
    assert json.loads(Path("best/training.json").read_text())["steps"] == 4
    assert not list(Path("best").glob("checkpoint-*"))
    assert "Keeping step 12" in train("patient", *best, "train.patience=4").out


def test_validation_without_streaming_gives_the_same_loss(train):
    short = *VALIDATION, "data.validation_limit=1", "train.max_steps=1"
    assert "BLEU" in train("both", *short).out
    assert "BLEU" not in train("loss", *short, "train.validate_streaming=false").out
    assert history("loss", "validation_loss") == history("both", "validation_loss") != []


def test_the_best_step_outlasts_a_kill(train, simulmask, scripted, llama_folder, monkeypatch):
    def die(trainer, folder):
        if trainer.state.global_step == 9:
            raise KeyboardInterrupt
        save(trainer, folder)

    best, save = (
        (*scripted, "train.keep_best=BLEU", "train.max_steps=10"),
        PackedTrainer._save_rng_state,
    )
    with monkeypatch.context() as patch:
        patch.setattr(PackedTrainer, "_save_rng_state", die)
        assert simulmask(*arguments(llama_folder, "output_dir=cut", *best)).status == 130
    kept = weights("cut/checkpoint-4")
    other = arguments(llama_folder, "output_dir=cut", *best, "data.validation_limit=3")
    assert "trained with data.validation=16 lines" in simulmask(*other).err
    assert "checkpoint-8" in train("cut", *best).err
    torch.testing.assert_close(weights("cut"), kept, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["train.keep_best=BLEU"], "needs train.validate_every"),
        (["train.keep_best=BLEU", "train.validate_every=2"], "needs validation data"),
        (["train.keep_best=LAAL", "train.validate_every=2"], "must be loss, BLEU or chrF"),
        (["train.keep_best=chrF", "train.validate_streaming=false"], "needs train.validate_str"),
        (["train.patience=2"], "needs train.keep_best"),
        (["decision.sentences=9"], "need a decision.label"),
        (["decision.label=regret", "decision.layer=3"], "decision.layer"),
    ],
)
def test_settings_that_could_do_nothing_are_refused(simulmask, llama_folder, more, message):
    outcome = simulmask(*arguments(llama_folder, "output_dir=ck", *more))
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
