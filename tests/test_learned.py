"""A READ/WRITE decision that is learnt, stored in the checkpoint, and verified."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from simulmask import (
    DraftChunk,
    Drafts,
    InputError,
    Learned,
    Offline,
    Progress,
    Translator,
)
from simulmask.policies import decision
from simulmask.policies.decision import Perceptron
from simulmask.training.decision import fit
from tests.support.colours import SOURCES, TARGETS
from tests.support.training import DATA


@pytest.mark.slow
def test_it_waits_for_the_word_that_is_needed_and_for_no_other(decided):
    translator = Translator.from_pretrained(decided, policy=Learned(0.3), dtype="float32")
    results = translator.translate(SOURCES)
    assert [one.text for one in results] == TARGETS
    assert {tuple(one.delays) for one in results} == {(1, 1, 4, 4, 4, 4)}
    alone = [translator.translate([one])[0] for one in SOURCES]
    assert [one.chunks for one in alone] == [one.chunks for one in results]

    rash = translator.translate(SOURCES, policy=Learned(1))
    assert [one.text for one in rash] != TARGETS
    offline = translator.translate(SOURCES, policy=Offline())
    wary = translator.translate(SOURCES, policy=Learned(0))
    assert [one.chunks for one in wary] == [one.chunks for one in offline]


def test_verify_covers_the_decision(decided, simulmask, monkeypatch):
    Path("a.en").write_text(SOURCES[0])
    Path("a.fr").write_text(TARGETS[0])
    command = "verify", f"model.name={decided}", "data.source=a.en", "data.reference=a.fr"
    outcome = simulmask(*command)
    assert outcome.status == 0
    assert outcome.out.count("decision, ") == 2

    noise, features = np.random.default_rng(0), decision._features
    monkeypatch.setattr(decision, "_features", lambda *seen: features(*seen) * noise.normal())
    assert simulmask(*command).status == 1


def test_the_decision_belongs_to_the_checkpoint(decided, simulmask, llama_folder):
    with pytest.raises(InputError, match="has learnt no READ/WRITE decision"):
        Translator.from_pretrained(llama_folder, target_lang="fr", policy=Learned())
    path = shutil.copytree(decided, "ck") + "/decision.npz"
    command = "eval", "model.name=ck", "policy=learned", "data.limit=1", "output_dir=run"
    assert simulmask(*command).status == 0
    stored = dict(np.load(path))
    np.savez(path, **stored | {"weights.outer.bias": stored["weights.outer.bias"] + 1})
    assert "was made with model=" in simulmask(*command).err
    np.savez(path, **stored | {"format_version": 3})
    assert "newer simulmask" in simulmask(*command, "overwrite=true").err
    Path(path).write_bytes(b"PK")
    assert "is damaged" in simulmask(*command, "overwrite=true").err


def test_the_recipe_runs_on_an_adapter_and_its_export_keeps_the_decision(simulmask, llama_folder):
    recipe = "train", "experiment=cpu_learned", f"model.name={llama_folder}", "target_lang=de"
    small = "train.max_steps=2", "decision.sentences=3", "lora.rank=2", "model.dtype=float32"
    assert simulmask(*recipe, *DATA, *small, "data.limit=1", "output_dir=ck").status == 0
    assert simulmask("export", "model.name=ck", "output_dir=whole").status == 0
    assert Path("whole/decision.npz").read_bytes() == Path("ck/decision.npz").read_bytes()


def test_a_decision_is_learnt_after_training_in_mixed_precision(simulmask, llama_folder):
    recipe = "train", "experiment=cpu_learned", f"model.name={llama_folder}", "target_lang=de"
    small = "train.max_steps=1", "decision.sentences=2", "model.dtype=bfloat16", "data.limit=1"
    outcome = simulmask(*recipe, *DATA, *small, "output_dir=ck")
    assert outcome.status == 0, outcome.err
    assert Path("ck/decision.npz").exists()


def test_the_recipe_for_talks_needs_only_sources_and_keeps_its_haste(simulmask):
    command = "train", "experiment=cpu_talks", "target_lang=de", DATA[0], "decision.sentences=2"
    assert simulmask(*command, "decision.haste=0", "output_dir=calm").status == 0
    assert simulmask(*command, "decision.haste=0.5", "output_dir=hasty").status == 0
    ones = torch.ones(3)
    drafts = Drafts(torch.zeros(3, 512), ones, ones, torch.tensor([1.0, 3, 7]), ones)
    calm, hasty = (
        decision.stored_decision(Path(name, "decision.npz").resolve()).eval().logits(drafts)
        for name in ("calm", "hasty")
    )
    assert (hasty - calm).tolist() == pytest.approx([1, 0, -2], abs=1e-3)


def test_fitting_finds_a_rule_whatever_the_scale_of_the_features():
    torch.manual_seed(0)
    seen = torch.randn(600, 3) * torch.tensor([1, 20, 0.01]) + torch.tensor([0, 50, -3])
    labels = (seen[:, 1] > 50) ^ (seen[:, 2] > -3)
    drafts = Drafts(seen, *torch.ones(4, 600))
    known, others = drafts.rows(slice(500)), drafts.rows(slice(500, None))
    fit(made := Perceptron.scaled_to(known, 0), known, labels[:500].float())
    assert ((made.eval().logits(others) > 0) == labels[500:]).float().mean() > 0.9


def test_a_decision_of_the_first_format_gives_the_risks_that_it_gave(tmp_path):
    random = np.random.default_rng(0)
    shapes = {"inner": (128, 7), "inner_bias": 128, "outer": (1, 128), "outer_bias": 1}
    old = {name: random.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    np.savez(tmp_path / "decision.npz", format_version=1, layer=1, **old)
    policy = Learned().for_checkpoint(tmp_path.joinpath)
    chunk = DraftChunk("x", 0.5, hidden=np.array([1, -2], np.float32))
    inner = old["inner"] @ [1, -2, 0.5, np.log(0.5), 0, 8, 8] + old["inner_bias"]
    logit = (old["outer"] @ inner.clip(0) + old["outer_bias"]).item()
    assert policy.weigh([(Progress(12, 1), [(chunk,)])]) == [
        pytest.approx(1 / (1 + np.exp(-logit)))
    ]
    assert policy.hidden_layer(2) == 1
