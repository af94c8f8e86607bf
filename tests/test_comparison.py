"""The script that compares the methods, on a tiny model."""

import csv
import json
import shlex
import sys
from pathlib import Path

import pytest

from simulmask.corpora.corpus import SAMPLE_FOLDER


@pytest.mark.slow
def test_it_chooses_rates_reports_and_resumes(simulmask, llama_folder, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    import compare_methods

    said = []

    def in_this_process(*settings):
        outcome = simulmask(*settings)
        assert outcome.status == 0, outcome.err
        said.append(outcome.out)

    def compare(*more):
        said.clear()
        tiny = f"model.name={llama_folder}", "batch_size=2", "train.max_steps=3", "train.warmup=0"
        flags = [f"--{corpus}={SAMPLE_FOLDER}/sample" for corpus in ("train", "val", "test")]
        flags += ["--train-with", shlex.join([*tiny, "data.validation_limit=1"])]
        flags += ["--eval-with", "data.limit=2 max_target_tokens=8", "--trial-steps=2"]
        monkeypatch.setattr(sys, "argv", ["", "my, study", *flags, "--k=1,3", *more])
        compare_methods.main()

    monkeypatch.setattr(compare_methods, "simulmask", in_this_process)
    compare("--methods=prefix", "--rates=1e-9,1e-2")
    study = Path("my, study")
    assert not (study / "report.html").exists()
    trained = json.loads((study / "checkpoints/prefix-0/training.json").read_text())
    assert (trained["settings"]["train.learning_rate"], trained["steps"]) == (1e-2, 3)

    compare("--rates=1e-2")
    assert "prefix-0 is already trained" in "".join(said)
    assert "".join(said).count("Already finished") == 3
    with (study / "results/wait-3/report/scores.csv").open() as file:
        rows = {row["system"]: (row["runs"], bool(row["p"])) for row in csv.DictReader(file)}
    assert rows == {
        "simulmask, WaitK, cache=keep": ("2", False),
        "offline, WaitK, cache=keep": ("2", True),
        "offline, WaitK, cache=recompute": ("2", True),
        "prefix-0, WaitK, cache=recompute": ("1", True),
        "conversational-0, WaitK, cache=keep": ("1", True),
    }
    assert (study / "report/quality_and_cost.png").exists()
