"""Run folders and checkpoints of format 1."""

import csv
import json
from pathlib import Path

import pytest

from tests.release.stored import (
    BASE,
    CHECKPOINTS,
    DATA,
    DECODING,
    RUNS,
    TRAINING,
    expected,
    outputs,
)

pytestmark = pytest.mark.usefixtures("stored")
OUTPUTS = expected("outputs")


def evaluate(simulmask, name, *more):
    return simulmask("eval", *BASE, *DATA, *DECODING, *RUNS[name], f"output_dir={name}", *more)


def assert_holds(now, released):
    """Later releases may add entries."""
    if isinstance(released, dict):
        for key in released.keys() - {"signatures"}:  # which name libraries' versions
            assert_holds(now[key], released[key])
    else:
        assert now == pytest.approx(released)


@pytest.mark.parametrize("name", ["finished", "talk"])
def test_a_finished_run_scores_as_it_did_and_is_not_run_again(simulmask, name):
    scores, log = Path(name, "scores.json"), Path(name, "instances.log")
    released, lines = json.loads(scores.read_text()), log.read_text()
    assert simulmask("score", f"run={name}").status == 0
    assert_holds(json.loads(scores.read_text()), released)
    scores.unlink()
    assert "Already finished" in evaluate(simulmask, name).out
    assert_holds(json.loads(scores.read_text()), released)
    assert log.read_text() == lines
    assert "max_target_tokens=12, not 9" in evaluate(simulmask, name, "max_target_tokens=9").err
    assert evaluate(simulmask, name, "overwrite=true").status == 0
    assert outputs(name) == OUTPUTS[name]


def test_a_half_finished_run_resumes(simulmask):
    assert "unfinished" in simulmask("score", "run=half").err
    assert "3 of 6 sentences are left" in evaluate(simulmask, "half").err
    assert outputs("half") == OUTPUTS["half"]
    assert not Path("half/instances.1.log").exists()


def test_stored_runs_are_reported_beside_new_ones(simulmask):
    evaluate(simulmask, "finished", "policy.k=4", "output_dir=new")
    assert "Left out: half" in simulmask("report", "runs=[finished,half,new]", "output_dir=.").err
    with Path("report/scores.csv").open(encoding="utf-8") as file:
        old, new = csv.DictReader(file)
    released = json.loads(Path("finished/scores.json").read_text())
    assert (old["system"], old["setting"], new["setting"]) == (new["system"], "k=2", "k=4")
    assert float(old["LAAL"]) == pytest.approx(released["LAAL"])


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_translates_as_it_did(simulmask, name):
    model = f"model.name={name}", *DATA
    assert simulmask("eval", *model, *DECODING, "output_dir=run").status == 0
    assert outputs("run") == OUTPUTS[name]
    assert "trained with target_lang='fr'" in simulmask("eval", *model, "target_lang=de").err
    assert simulmask("verify", *model, "data.limit=1").status == 0


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_training_is_known_as_finished_or_goes_on(simulmask, name):
    train = "train", *TRAINING, *CHECKPOINTS[name], f"output_dir={name}"
    assert "already trained" in simulmask(*train).out
    record = Path(name, "simulmask.json")
    released = json.loads(record.read_text())
    record.unlink()  # it is written last
    assert "unfinished" in simulmask("eval", f"model.name={name}").err
    assert simulmask(*train).status == 0
    assert_holds(json.loads(record.read_text()), released)
    assert simulmask(*train, "overwrite=true").status == 0
