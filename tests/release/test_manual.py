"""The programs, commands and settings in the manual of 0.2.0."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from tests.release import manual
from tests.release.stored import HERE, read

RELEASE = HERE / "0.2.0"
SETTINGS = read(RELEASE / "settings.json")
# Each has its step in the changelog.
CHANGED = {"eval policy=confidence": {"policy.min_lag": 2}}
CHANGED |= {name: {"speech.model": None} for name in ("eval", "translate", "serve", "trace")}
CHANGED["train experiment=cpu_quick"] = {"schedule.k": [1, 3, 5, 7, 9, 12, 15, 20]}
CHANGED["train experiment=cpu_learned"] = {"schedule.lag": [1, 2, 3, 4, 6, 10, 15, 20]}
TODAY = manual.programs(HERE.parents[1]).values()


@pytest.mark.parametrize("path", sorted(RELEASE.glob("programs/*")), ids=lambda path: path.stem)
def test_a_program_runs(path, request, monkeypatch, capsys):
    if (code := path.read_text("utf-8")) in TODAY:
        pytest.skip("today's manual has it word for word, and its tests run it")
    request.getfixturevalue("stored")
    if server := re.search(r"127\S+:8000/translate", code):
        address = request.getfixturevalue("address")
        code = code.replace(server[0], f"{address}/translate?token=secret")
    Path(name := f"{path.stem}.py").write_text(code, "utf-8")
    monkeypatch.setattr(sys, "argv", [name, "base"])  # an example takes a model
    runpy.run_path(name, run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("line", (RELEASE / "commands.txt").read_text().splitlines())
def test_a_command_is_understood(simulmask, line):
    """Most need large models and corpora, so they are only parsed."""
    shutil.copytree(RELEASE / "stored/v2/finished", "runs/k3")
    outcome = simulmask(*manual.single_job(line), "--cfg", "job")
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize("typed", SETTINGS)
def test_every_setting_stays_with_its_default(simulmask, typed):
    outcome = simulmask(*typed.split(), "--cfg", "job")
    assert outcome.status == 0, outcome.err
    now = manual.settings(outcome.out)
    changed = CHANGED.get(typed, {})
    assert {key: now.get(key, "gone") for key in SETTINGS[typed]} == SETTINGS[typed] | changed
