"""Records what release 0.2.0 shows and stores: python -m tests.release.record

It ran once, with a checkout of that release first on the path. What it wrote is never made again;
for a later release, give it other names to record.
"""

import io
import json
import os
import re
import shutil
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from runpy import run_module
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch

import simulmask
from tests.release import manual, stored

ROOT, FOLDER = Path(simulmask.__file__).parents[1], stored.RELEASES[-1]
GROUPS = {
    "eval": ("model", "policy", "search", "segment", "recogniser", "launcher"),
    "train": ("method", "schedule", "loss", "parallel", "experiment"),
    "align": ("aligner",),
}
# Hydra's marks, and values that no page gives.
INTERNAL = re.compile(r"\$\{|\?\?\?|fsdp\.|=-1000")
WEIGHTS = "*.safetensors", "*.bin", "*.npz", "*.pt", "*.pth"


def command(*arguments):
    """What it prints."""
    with (
        patch.object(sys, "argv", ["simulmask", *arguments]),
        redirect_stdout(io.StringIO()) as out,
    ):
        run_module("simulmask", run_name="__main__")
    return out.getvalue()


def new(names):
    return [name for name in names if name.startswith("v2/")]


def save(path, content):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_manual():
    (FOLDER / "programs").mkdir(exist_ok=True)
    for name, code in manual.programs(ROOT).items():
        (FOLDER / f"programs/{name}.txt").write_text(code, "utf-8")  # or ruff would change them
    (FOLDER / "commands.txt").write_text("\n".join(manual.commands(ROOT)) + "\n")

    text = "".join(manual.pages(ROOT).values())
    shown = set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`.*?`", text, re.DOTALL))))

    def settings(*arguments):
        every = manual.settings(command(*arguments, "--cfg", "job"))
        return {
            key: value
            for key, value in every.items()
            if {*key.split(".")} <= shown - {"_target_", "output_dir"}
            and not INTERNAL.search(f"{key}={value}")
        }

    names = re.findall(r"^\| `simulmask (\w+)", manual.pages(ROOT)["configuration"], re.MULTILINE)
    found = {name: settings(name) for name in names}
    for name, groups in GROUPS.items():
        for path in sorted(path for one in groups for path in ROOT.glob(f"conf/{one}/*.yaml")):
            own = settings(name, choice := f"{path.parent.name}={path.stem}").items()
            found[f"{name} {choice}"] = dict(one for one in own if one not in found[name].items())
    save(FOLDER / "settings.json", found)


def decision_layout():
    with np.load("v2/learned/decision.npz") as file:
        layout = [(name, one.dtype, one.shape) for name, one in file.items()]
        return layout, int(file["format_version"]), int(file["layer"])


def seed(name):
    """Before any run of it, so that a run's fingerprints are those of the seeded files."""
    stored.complete(Path(name), Path("base"))
    for adapter in Path(name).glob("adapter_config.json"):
        adapter.write_text(adapter.read_text().replace(str(Path("base").resolve()), "base"))


def record_checkpoints():
    for name in new(stored.CHECKPOINTS):
        command("train", *stored.CHECKPOINTS[name], f"output_dir={name}")
    trained = decision_layout()
    for name in new(stored.CHECKPOINTS):
        seed(name)
        command("eval", f"model.name={name}", *stored.DATA, *stored.DECODING, "output_dir=run")
        yield name, stored.outputs("run")
        shutil.rmtree("run")
    assert decision_layout() == trained


def record_runs():
    shutil.copytree("base", "v2/wide")
    config = stored.read("base/config.json") | {"intermediate_size": 8192}
    Path("v2/wide/config.json").write_text(json.dumps(config, indent=2) + "\n")
    seed("v2/wide")
    for name in new(stored.RUNS):
        command(*stored.evaluation(name))
    stored.evaluate_loaded()
    yield from ((name, stored.outputs(name)) for name in new([*stored.RUNS, stored.LOADED]))

    # As two processes leave it when they are killed.
    half, scores = Path("v2/half"), ("scores.json", "scores.tsv", "sentences.tsv")
    lines = (half / "instances.log").read_text().splitlines(keepends=True)
    (half / "instances.log").write_text(lines[2] + lines[0])
    (half / ".simulmask/instances.1.log").write_text(lines[3] + lines[1][:40])
    listed = stored.read(half / ".simulmask/run.json")
    for name in scores:
        (half / name).unlink()
        listed["files"].remove(name)
    (half / ".simulmask/run.json").write_text(json.dumps(listed, indent=2) + "\n")

    command("report", "runs=[finished,v2/finished]", f"output_dir={stored.REPORT}")
    for name in stored.read(f"{stored.REPORT}/.simulmask/report.json")["files"]:
        Path(stored.REPORT, name).unlink()


def record_unfinished():
    Path("interrupt").touch()
    with suppress(SystemExit):
        command(*stored.RESUMING)
    Path("interrupt").unlink()
    optimizer, scheduler = (
        torch.load(f"{stored.STATE}/{name}.pt") for name in ("optimizer", "scheduler")
    )
    kept = {"param_groups": optimizer["param_groups"], "scheduler": scheduler}
    save(Path(stored.STATE, "state.json"), kept)
    seed(stored.STATE)
    save(Path(stored.STATE, "state.json"), kept)


def main():
    record_manual()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for release in stored.RELEASES:
            shutil.copytree(release / "stored", ".", dirs_exist_ok=True)
        stored.write_weights(Path("base"))
        outputs = dict(record_checkpoints()) | dict(record_runs())
        record_unfinished()
        left_out = shutil.ignore_patterns(*WEIGHTS, "tokenizer.json", ".lock")
        shutil.copytree("v2", FOLDER / "stored/v2", ignore=left_out)
        command(*stored.RESUMING)
        save(
            FOLDER / "outputs.json", outputs | {stored.UNFINISHED: stored.losses(stored.UNFINISHED)}
        )


if __name__ == "__main__":
    main()
