"""Each file of examples/ runs alone in an empty folder, on a tiny model."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.models import tiny

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
SHOWN = {
    "entropy_policy": "WRITE",
    "few_shot": "4 examples: chrF",
    "own_metrics": "at wait-5, p = 0.001",
    "self_distillation": "Saved in distilled",
    "study": "simulmask, WaitK, cache=keep, k=3: chrF",
}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs(path, tmp_path, monkeypatch, capsys):
    model = tiny("llama").save(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [shutil.copy(path, "."), str(model)])
    runpy.run_path(path.name, run_name="__main__")
    assert SHOWN[path.stem] in capsys.readouterr().out


def test_the_manual_leads_to_each():
    page = (ROOT / "docs/extending.md").read_text("utf-8")
    assert [path.name for path in EXAMPLES if f"(../examples/{path.name})" not in page] == []
