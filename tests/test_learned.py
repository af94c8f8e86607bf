"""A READ/WRITE decision that is learnt, stored in the checkpoint, and verified."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from simulmask import InputError, Learned, Offline, Translator, UnevenSchedule, fine_tune
from simulmask.policies import learned
from simulmask.training.decision import fit
from tests.support.training import DATA

# A noun comes first in the target, so a colour has to wait for it. Every other word can be written.
COLOURS, NOUNS = {"red": "rouge", "blue": "bleu"}, {"cat": "chat", "dog": "chien", "car": "auto"}
PAIRS = [
    (f"we see {colour} {noun} now too", f"nous voyons {NOUNS[noun]} {COLOURS[colour]} ici aussi")
    for colour, noun in product(COLOURS, NOUNS)
]
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))


@pytest.fixture(scope="module")
def checkpoint(llama_folder, tmp_path_factory):
    return fine_tune(
        *(llama_folder, SOURCES, TARGETS),
        output_dir=tmp_path_factory.mktemp("learned"),
        target_lang="fr",
        schedule=UnevenSchedule([1, 2, 6]),
        decision={"label": "regret", "sentences": 96},
        dtype="float32",
        batch_size=6,
        max_steps=400,
        save_every=999,
        learning_rate=5e-3,
    )


@pytest.mark.slow
def test_it_waits_for_the_word_that_is_needed_and_for_no_other(checkpoint):
    translator = Translator.from_pretrained(checkpoint, policy=Learned(0.3), dtype="float32")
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


def test_verify_covers_the_decision(checkpoint, simulmask, monkeypatch):
    Path("a.en").write_text(SOURCES[0])
    Path("a.fr").write_text(TARGETS[0])
    command = "verify", f"model.name={checkpoint}", "data.source=a.en", "data.reference=a.fr"
    outcome = simulmask(*command)
    assert outcome.status == 0
    assert outcome.out.count("decision, ") == 2

    noise, features = np.random.default_rng(0), learned.features
    monkeypatch.setattr(learned, "features", lambda *seen: features(*seen) * noise.normal())
    assert simulmask(*command).status == 1


def test_the_decision_belongs_to_the_checkpoint(checkpoint, simulmask, llama_folder):
    with pytest.raises(InputError, match="has learnt no READ/WRITE decision"):
        Translator.from_pretrained(llama_folder, target_lang="fr", policy=Learned())
    path = shutil.copytree(checkpoint, "ck") + "/decision.npz"
    command = "eval", "model.name=ck", "policy=learned", "data.limit=1", "output_dir=run"
    assert simulmask(*command).status == 0
    stored = dict(np.load(path))
    np.savez(path, **stored | {"outer_bias": stored["outer_bias"] + 1})
    assert "was made with model=" in simulmask(*command).err
    np.savez(path, **stored | {"format_version": 2})
    assert "newer simulmask" in simulmask(*command, "overwrite=true").err
    Path(path).write_bytes(b"PK")
    assert "is damaged" in simulmask(*command, "overwrite=true").err


def test_the_recipe_runs_on_an_adapter_and_its_export_keeps_the_decision(simulmask, llama_folder):
    recipe = "train", "experiment=cpu_learned", f"model.name={llama_folder}", "target_lang=de"
    small = "train.max_steps=2", "decision.sentences=3", "lora.rank=2", "model.dtype=float32"
    assert simulmask(*recipe, *DATA, *small, "data.limit=1", "output_dir=ck").status == 0
    assert simulmask("export", "model.name=ck", "output_dir=whole").status == 0
    assert Path("whole/decision.npz").read_bytes() == Path("ck/decision.npz").read_bytes()


def test_fitting_finds_a_rule_whatever_the_scale_of_the_features():
    seen = np.random.default_rng(0).normal([0, 50, -3], [1, 20, 0.01], (600, 3)).astype(np.float32)
    labels = ((seen[:, 1] > 50) ^ (seen[:, 2] > -3)).astype(np.float32)
    decision = learned.Decision(0, fit(seen[:500], labels[:500], 0))
    risks = np.array(list(map(decision.risk, seen[500:])))
    assert ((risks > 0.5) == labels[500:]).mean() > 0.9
