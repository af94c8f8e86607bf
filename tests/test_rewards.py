"""Training by a reward, and the weights of a loss or a policy."""

from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from simulmask import (
    Decision,
    InputError,
    Learned,
    Loss,
    Output,
    QualityLessLag,
    Translator,
    UnevenSchedule,
    evaluate,
    export,
    fine_tune,
)
from simulmask.training.trainer import PackedTrainer
from tests.support.colours import QUICK, SOURCES, TARGETS
from tests.support.runs import TWO_RANKS, run
from tests.support.training import history, weights


class Gate(Decision):
    def __init__(self, **settings):
        super().__init__(layer=-1, min_lag=-9, **settings)
        self.layers = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, drafts):
        return self.layers(drafts.hidden)


class Joint(Loss, nn.Module):
    """The policy learns where the whole source changes the model's mind."""

    needs_full_source = True

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.rand(()) + 0.5)

    def forward(self, batch):
        changes = batch.logits.argmax(-1) != batch.full_source_logits.argmax(-1)
        risk = batch.policy.logits(batch.drafts)
        own = cross_entropy(batch.logits * self.scale, batch.labels, reduction="none")
        return own + binary_cross_entropy_with_logits(risk, changes.float(), reduction="none")


def few_words(output):
    return -len(output.words)


def stored(folder, name="decision.npz"):
    return {key: array for key, array in np.load(Path(folder, name)).items() if "." in key}


def assert_same_files(folder, other, *names):
    torch.testing.assert_close(weights(folder), weights(other), atol=0, rtol=0)
    for name in names:
        np.testing.assert_equal(stored(folder, name), stored(other, name))


def test_the_built_in_reward_is_chrf_less_the_lag_beyond_the_budget():
    def output(text, delays):
        return Output(0, "a b c d", text, ["w x y z"], delays, 4)

    reward = QualityLessLag(budget=2, cost=5)
    assert reward(output("w x y z", [1, 2, 3, 4])) == reward(output("w x y z", [2, 3, 4, 4])) == 100
    assert reward(output("w x y z", [4, 4, 4, 4])) == 90
    assert reward(output("", [])) == -10


@pytest.mark.slow
def test_the_reward_rises_as_the_translator_learns(decided, tmp_path):
    def has_chat(output):  # which is wrong for two sentences in three
        return float("chat" in output.words)

    tuned = fine_tune(
        *(decided, SOURCES),
        output_dir=tmp_path,
        reward=has_chat,
        policy=Learned(1),
        freeze="policy",
        **{"rollouts": 6, "max_steps": 10, "learning_rate": 3e-3, "log_every": 2, **QUICK},
    )
    first, *_, last = history(tuned, "reward")
    assert first < 0.5 < 0.8 < last
    np.testing.assert_equal(stored(tuned), stored(decided))


@pytest.mark.slow
def test_a_reward_teaches_a_frozen_translator_when_to_write(decided, tmp_path):
    torch.manual_seed(0)
    tuned = fine_tune(
        *(decided, SOURCES, TARGETS),
        output_dir=tmp_path,
        reward=QualityLessLag(budget=0, cost=2),
        policy=Gate(),
        freeze="translator",
        **{"rollouts": 8, "max_steps": 40, "learning_rate": 1e-2, "log_every": 10, **QUICK},
    )
    first, *_, last = history(tuned, "reward")
    assert last > first + 3
    assert_same_files(tuned, decided)
    results = Translator.from_pretrained(tuned, policy=Gate(), dtype="float32").translate(SOURCES)
    assert [result.text for result in results] == TARGETS
    assert fmean(result.delays[0] for result in results) < 4
    with pytest.raises(InputError, match="decision is a Gate"):
        Translator.from_pretrained(tuned, policy=Learned())


@pytest.fixture
def killed(monkeypatch):
    """Calls a function, which dies while it saves step 4."""
    save = PackedTrainer._save_rng_state

    def die(trainer, folder):
        if trainer.state.global_step == 4:
            raise KeyboardInterrupt
        save(trainer, folder)

    def call(function):
        with monkeypatch.context() as patch:
            patch.setattr(PackedTrainer, "_save_rng_state", die)
            return function()

    return call


def test_both_learn_from_the_command_and_a_killed_run_resumes(decided, simulmask, killed):
    Path("a.en").write_text("\n".join(SOURCES))
    Path("a.fr").write_text("\n".join(TARGETS))

    def train(folder, *more):
        return simulmask(
            *("train", f"model.name={decided}", "data.source=a.en", "data.reference=a.fr"),
            *("reward=quality", "reward.budget=1", "policy=learned", "policy.threshold=0.3"),
            *("train.rollouts=4", "batch_size=2", "train.max_steps=5", "train.save_every=2"),
            *("train.log_every=1", "model.dtype=float32", f"output_dir={folder}", *more),
        )

    assert train("whole").status == 0
    assert killed(lambda: train("cut")).status == 130
    assert "checkpoint-2" in train("cut").err
    assert history("cut", "reward") == history("whole", "reward")
    assert_same_files("cut", "whole", "decision.npz")
    assert not torch.equal(*(weights(own)["lm_head.weight"] for own in ("cut", decided)))
    assert not np.array_equal(*(stored(own)["weights.outer.bias"] for own in ("cut", decided)))
    for changed in ("policy.threshold=0.2", "reward.cost=1"):
        assert f"trained with {changed.partition('=')[0]}=" in train("cut", changed).err


def joint(model, folder, policy=None, loss=None, **settings):
    parts = {"policy": policy or Gate(), "loss": loss or Joint()}
    schedule = UnevenSchedule([1, 2, 6])
    return fine_tune(
        model, SOURCES, TARGETS, output_dir=folder, schedule=schedule, **parts | QUICK | settings
    )


@pytest.mark.slow
def test_a_policy_that_is_trained_with_the_translator_waits_where_it_must(llama_folder, tmp_path):
    torch.manual_seed(0)
    tuned = joint(llama_folder, tmp_path / "ck", max_steps=400, learning_rate=5e-3)
    translator = Translator.from_pretrained(tuned, policy=Gate(threshold=0.25), dtype="float32")
    results = translator.translate(SOURCES)
    assert [result.text for result in results] == TARGETS
    assert {result.delays[2] for result in results} == {4}
    assert max(result.delays[1] for result in results) <= 2


def test_own_weights_are_resumed_exported_and_part_of_a_runs_identity(
    llama_folder, tmp_path, killed, capsys
):
    def train(name, seed, **parts):
        torch.manual_seed(seed)
        how = {"max_steps": 5, "save_every": 2, "lora": {"rank": 2}, "own_learning_rate": 0.1}
        return joint(llama_folder, tmp_path / name, **parts, **how)

    whole = train("whole", 0)
    with pytest.raises(KeyboardInterrupt):
        killed(lambda: train("cut", 0))
    assert_same_files(train("cut", 1), whole, "decision.npz", "loss.npz")
    train("cut", 2, loss=(loss := Joint()))
    assert "already trained" in capsys.readouterr().out
    assert loss.scale.item() == stored(whole, "loss.npz")["weights.scale"]
    with pytest.raises(InputError, match=r"policy\.threshold"):
        train("cut", 0, policy=Gate(threshold=0.1))
    merged = export(whole, tmp_path / "merged")
    for name in ("decision.npz", "loss.npz"):
        np.testing.assert_equal(stored(merged, name), stored(whole, name))

    def score(model, policy, name):
        how = {"target_lang": "fr", "dtype": "float32", "max_target_tokens": 4}
        translator = Translator.from_pretrained(model, policy=policy, **how)
        evaluate(translator, SOURCES[:1], output_dir=tmp_path / name)

    score(merged, Gate(), "stored")
    score(merged, Gate(), "stored")  # its random weights are not those that run
    with pytest.raises(InputError, match=r"policy\.threshold"):
        score(merged, Gate(threshold=0.1), "stored")
    score(llama_folder, Gate(), "in memory")
    with pytest.raises(InputError, match="the policy's weights"):
        score(llama_folder, Gate(), "in memory")


def test_the_best_step_keeps_its_own_weights_too(llama_folder, tmp_path):
    class Drifting(nn.Module):
        def __init__(self):
            super().__init__()
            self.steps = nn.Parameter(torch.zeros(()))

        def forward(self, batch):  # so the first validation is the best
            return -cross_entropy(batch.logits, batch.labels) - self.steps

    tuned = fine_tune(
        *(llama_folder, SOURCES, TARGETS),
        output_dir=tmp_path,
        loss=Drifting(),
        validation=(SOURCES, TARGETS),
        **{"keep_best": "loss", "validate_every": 2, "validate_streaming": False, "max_steps": 6},
        **{"own_learning_rate": 1, "lr_schedule": "constant_with_warmup", "warmup": 0, **QUICK},
    )
    assert stored(tuned, "loss.npz")["weights.steps"] == pytest.approx(2, abs=1e-3)


def test_a_policy_with_weights_gets_all_sentences_at_once(decided):
    sizes = []

    class Counting(Gate):
        def forward(self, drafts):
            sizes.append(len(drafts.hidden))
            return super().forward(drafts)

    translator = Translator.from_pretrained(decided, policy=Counting(), dtype="float32")
    together = translator.translate(SOURCES)
    assert sizes[0] == len(SOURCES)
    assert [one.chunks for one in together] == [
        translator.translate([s])[0].chunks for s in SOURCES
    ]


def test_a_label_fits_a_decision_of_ones_own_and_needs_no_references(decided, tmp_path):
    label = {"label": "regret", "sentences": 96}
    tuned = fine_tune(
        decided, SOURCES, output_dir=tmp_path, policy=Gate(), decision=label, freeze="translator"
    )
    translator = Translator.from_pretrained(tuned, policy=Gate(threshold=0.3), dtype="float32")
    assert {tuple(result.delays) for result in translator.translate(SOURCES)} == {
        (1, 1, 4, 4, 4, 4)
    }


@pytest.mark.slow
@pytest.mark.parametrize("more", [[], ["train.freeze=translator"]])
def test_two_processes_learn_from_a_reward_as_one_does(decided, simulmask, more):
    Path("a.en").write_text("\n".join(SOURCES))
    Path("a.fr").write_text("\n".join(TARGETS))
    settings = [
        *("train", f"model.name={decided}", "data.source=a.en", "data.reference=a.fr", *more),
        *("reward=quality", "reward.budget=0", "policy=learned", "train.rollouts=4"),
        *("batch_size=2", "train.max_steps=3", "train.log_every=1", "model.dtype=float32"),
    ]
    assert simulmask(*settings, "output_dir=one").status == 0
    run(*TWO_RANKS, *settings, "output_dir=two")
    assert history("two", "reward") == pytest.approx(history("one", "reward"), rel=1e-4)
    for name, array in stored("one").items():
        np.testing.assert_allclose(stored("two")[name], array, atol=2e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reward": few_words, "loss": Joint()}, "takes the place of the loss"),
        ({"reward": few_words, "method": "prefix"}, "runs as in eval"),
        ({"reward": few_words, "decision": {"label": "regret"}}, "learn the decision first"),
        ({"reward": few_words, "freeze": "translator"}, "nothing is left to train"),
        ({"reward": few_words, "policy": Learned()}, "has learnt no READ/WRITE decision"),
        ({"reward": lambda _: None, "max_steps": 1, "rollouts": 2}, "a finite number"),
        ({"reward": QualityLessLag}, "must be a function"),
        ({"rollouts": 4}, "needs a reward"),
        ({"policy": Gate()}, "nothing would train the policy"),
        ({"freeze": "policy"}, "needs a policy with weights"),
        ({"own_learning_rate": 1}, "needs a loss or a policy"),
    ],
)
def test_what_would_have_no_effect_is_refused(llama_folder, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        fine_tune(llama_folder, SOURCES[:1], TARGETS[:1], output_dir=tmp_path, **QUICK | settings)
