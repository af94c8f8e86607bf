"""Each file of examples/ runs alone in an empty folder, on a tiny model."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest
import soundfile

from tests.support.models import tiny
from tests.support.speech import RATE, needs_espeak, recording

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
SHOWN = {
    "entropy_policy": "WRITE",
    "dpo": "step 0: loss 0.693",
    "joint_policy": "delays: [",
    "own_reward": "Saved in rewarded",
    "own_schedule": "Saved in by_clause",
    "few_shot": "4 examples: chrF",
    "own_metrics": "at wait-5, p = 0.001",
    "self_distillation": "Saved in distilled",
    "study": "simulmask, WaitK, cache=keep, k=3: chrF",
}


@pytest.mark.parametrize("name", SHOWN)
def test_an_example_runs(name, tmp_path, monkeypatch, capsys):
    path = ROOT / "examples" / f"{name}.py"
    model = tiny("llama").save(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [shutil.copy(path, "."), str(model)])
    runpy.run_path(path.name, run_name="__main__")
    assert SHOWN[name] in (shown := capsys.readouterr().out)
    if name == "dpo":
        assert float(shown.split()[-1]) < 0.693


@pytest.mark.slow
@needs_espeak
def test_the_recogniser_feeds_a_translation(simulmask):
    shutil.copy(ROOT / "examples/own_recogniser.py", ".")
    soundfile.write("talk.wav", recording("The house is very small.", 4, "Thank you."), RATE)
    own = "recogniser=custom", "recogniser._target_=own_recogniser.Blocks"
    outcome = simulmask("translate", "data.audio=talk.wav", "target_lang=de", *own)
    assert "Haus" in outcome.out


def test_each_is_tested_and_short():
    assert {path.stem for path in EXAMPLES} == {*SHOWN, "own_recogniser"}
    lengths = {path.stem: len(path.read_text().splitlines()) for path in EXAMPLES}
    assert [name for name, lines in lengths.items() if lines >= 40] == ["study"]


def test_the_manual_leads_to_each():
    page = (ROOT / "docs/extending.md").read_text("utf-8")
    assert [path.name for path in EXAMPLES if f"(../examples/{path.name})" not in page] == []
