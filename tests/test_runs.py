"""Resuming, sharding, sweeping and tracking."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from simulmask.corpora.corpus import SAMPLE_FOLDER
from simulmask.models import loading
from simulmask.models.causal import CausalRunner
from simulmask.scoring.instances import read_instances
from tests.support.models import tiny
from tests.support.runs import COMMAND, PATIENCE, TWO_RANKS, outcome, run
from tests.support.tokenizers import ENGLISH, FRENCH


@pytest.fixture
def evaluate(simulmask, small):
    def evaluate(folder, *more):
        return simulmask("eval", *small, f"output_dir={folder}", *more)

    return evaluate


@pytest.fixture
def whole(evaluate):
    assert evaluate("whole").status == 0
    return outcome("whole")


KILLER = """
import os, signal
from simulmask import WaitK

class Killer(WaitK):
    def decide(self, progress):
        if progress.words_read == int(os.environ.get("KILL_AT", 0)):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().decide(progress)
"""


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_result(evaluate, small, monkeypatch):
    Path("killer.py").write_text(KILLER)
    Path("source").write_text("\n".join(["a" * 9, "b c", "d" * 9, "e f", "g" * 9, "h"]))
    settings = "data.source=source", "policy._target_=killer.Killer", "policy.k=1"
    with monkeypatch.context() as patch:
        patch.setenv("KILL_AT", "2")
        command = [*COMMAND, "eval", *small, *settings, "batch_size=1", "output_dir=cut"]
        assert subprocess.run(command, timeout=PATIENCE).returncode == -signal.SIGKILL
    assert len(read_instances(Path("cut/instances.log"))) == 3
    assert "3 of 6 sentences are left" in evaluate("cut", *settings).err
    evaluate("whole", *settings)
    assert outcome("cut") == outcome("whole")


def test_a_full_disk_gets_one_line_and_its_torn_line_is_mended(evaluate, simulmask, whole):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = Path("whole/instances.log").stat().st_size * 3 // 4
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        stopped = evaluate("cut")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert stopped.status == 2
    assert "File too large" in stopped.err.splitlines()[-1]
    assert Path("cut/instances.log").stat().st_size == size
    assert evaluate("cut").status == 0
    assert outcome("cut") == whole


def test_a_sentence_is_on_disk_while_an_earlier_one_still_runs(evaluate, monkeypatch):
    Path("source").write_text(f"{ENGLISH[0]}\n\n")
    Path("reference").write_text("a\nb\n")
    logged, step = [], CausalRunner.step
    log = Path("run/instances.log")
    monkeypatch.setattr(
        CausalRunner, "step", lambda *a: logged.append(log.exists() and log.read_text()) or step(*a)
    )
    evaluate("run", "data.source=source", "data.reference=reference")
    assert json.loads(logged[-1])["index"] == 1


def test_a_finished_run_loads_no_model_and_other_settings_are_refused(
    evaluate, whole, monkeypatch, llama_folder
):
    monkeypatch.setattr(loading, "load_weights", None)
    copy = shutil.copytree(llama_folder, "copy")
    assert "Already finished" in evaluate("whole", "batch_size=2", f"model.name={copy}").out
    tiny("llama").wordy.save(copy)
    for more, message in [
        ("policy.k=4", "made with policy.k=3, not 4"),
        ("policy=offline", "policy._target_=simulmask.policies.WaitK, not"),
        ("data.limit=3", "made with data=16 lines"),
        ("cache=keep", "cache=recompute, not keep"),
        ("logits.top_k=3", "logits.top_k=0, not 3"),
        (f"model.name={copy}", "made with model="),
    ]:
        assert message in evaluate("whole", more).err
    with FileLock("whole/.lock"):
        assert "another process is writing" in evaluate("whole", "overwrite=true").err
    assert outcome("whole") == whole


def test_another_systems_folder_is_not_written_into(evaluate):
    Path("theirs").mkdir()
    Path("theirs/instances.log").write_text("{}")
    assert "instances.log exists" in evaluate("theirs").err


def test_a_failing_sentence_is_recorded_and_tried_again(evaluate, whole, monkeypatch):
    step, poison = CausalRunner.step, tiny("llama").setup().vocabulary.encode(" museum")

    def fragile(runner, asked):
        if any(one.ids[i : i + len(poison)] == [*poison] for one in asked.tapes for i in range(60)):
            raise RuntimeError("no museums")
        return step(runner, asked)

    Path("source").write_text("The museum is open\nThanks a lot\nHello there\n")
    with monkeypatch.context() as patch:
        patch.setattr(CausalRunner, "step", fragile)
        done = evaluate("run", "data.source=source")
    assert (done.status, "line 1 of source: RuntimeError: no museums" in done.err) == (0, True)
    instances, scores = outcome("run")
    assert ([one.error for one in instances], scores["failed_outputs"]) == (
        ["RuntimeError: no museums", None, None],
        1,
    )
    evaluate("run", "data.source=source")
    assert outcome("run")[0][1:] == instances[1:]
    assert outcome("run")[1]["failed_outputs"] == 0


def test_running_out_of_memory_lowers_the_batch(evaluate, whole, monkeypatch):
    step = CausalRunner.step

    def small_device(runner, asked):
        if len(asked.tapes) > 5:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return step(runner, asked)

    monkeypatch.setattr(CausalRunner, "step", small_device)
    with pytest.warns(UserWarning, match="batch_size is now [84]"):
        evaluate("run")
    assert outcome("run") == whole
    assert json.loads(Path("run/scores.json").read_text())["streams"] == 4


@pytest.mark.slow
def test_two_ranks_merge_to_the_result_of_one(small, whole):
    done = run(*TWO_RANKS, "eval", *small, "output_dir=two")
    assert done.stdout.count("Saved in two") == 1
    assert outcome("two") == whole
    assert json.loads(Path("two/scores.json").read_text())["streams"] == 8


def test_one_process_resumes_what_several_left(evaluate, whole):
    shutil.copytree("whole", "cut")
    lines = Path("whole/instances.log").read_text().splitlines(keepends=True)
    Path("cut/instances.log").write_text("".join(lines[4:0:-2]))
    Path("cut/.simulmask/instances.1.log").write_text("".join(lines[1:6:2])[:-30])
    assert "12 of 16" in evaluate("cut").err
    assert outcome("cut") == whole
    assert not Path("cut/.simulmask/instances.1.log").exists()


def test_untidy_files_score_as_the_clean_ones(evaluate, whole):
    for name, lines in [("en", ENGLISH), ("fr", FRENCH)]:
        Path(name).write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    evaluate("run", "data.source=en", "data.reference=fr")
    assert outcome("run") == whole
    evaluate("twice", "data.source=en", f"data.reference=[fr,{SAMPLE_FOLDER}/sample.de]")
    assert outcome("twice")[1]["signatures"]["BLEU"].startswith("nrefs:2")


@pytest.mark.slow
def test_a_sweep_loads_each_model_once_and_shares_its_folder(simulmask, monkeypatch):
    for name in ("llama", "gpt2"):
        tiny(name).save(name)
    loaded, load = [], loading.load_weights
    monkeypatch.setattr(
        loading, "load_weights", lambda *a, **k: loaded.append(a[0]) or load(*a, **k)
    )
    sweep = "eval", "-m", "target_lang=fr", "data.limit=1", "output_dir=s"
    assert simulmask(*sweep, "policy.k=1,2", "model.name=llama,gpt2").status == 0
    assert loaded == ["llama", "gpt2"]
    again = simulmask(*sweep, "policy.k=0,2,3", "model.name=gpt2")
    assert (again.status, again.out.count("Already finished")) == (2, 1)
    assert "policy.k=0,target_lang=fr: policy: k must be" in again.err
    assert sorted(path.name for path in Path("s").iterdir() if path.is_dir()) == [
        f"model.name={name},policy.k={k},target_lang=fr"
        for name, ks in [("gpt2", (1, 2, 3)), ("llama", (1, 2))]
        for k in ks
    ]


def test_awkward_values_stay_inside_the_sweeps_folder(evaluate):
    templates = "'../{source}:','../{source}?'"
    assert evaluate("s", "-m", f"prompt.template={templates}", "data.limit=1").status == 0
    assert len(list(Path("s").glob("*/scores.json"))) == 2


@pytest.mark.parametrize("launcher", ["ray", "submitit_local"])
@pytest.mark.slow
def test_launchers_give_what_one_process_gives(small, whole, launcher):
    one_worker = ["+hydra.launcher.ray.init.num_cpus=1"] if launcher == "ray" else []
    run(
        *COMMAND,
        "eval",
        "-m",
        f"launcher={launcher}",
        *one_worker,
        *small,
        "policy.k=3,4",
        "output_dir=s",
    )
    three, four = sorted(path.parent for path in Path("s").glob("*/scores.json"))
    assert outcome(three) == whole != outcome(four)


def test_an_offline_sweep_gives_a_wandb_run_per_setting(evaluate, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    Path("pairs.csv").write_text("en,fr\n<script>,=1+1\n")
    for _ in range(2):
        evaluate("my-sweep", "-m", "policy.k=1,2", "wandb.mode=offline", "data.source=pairs.csv")
    runs = list(Path("my-sweep").glob("*/wandb/offline-run-*"))
    assert len(runs) == 2
    curves = []
    for folder in runs:
        log = next(folder.glob("*.wandb")).read_bytes()
        assert all(word in log for word in (b"my-sweep", b"max_chunk_tokens", b"LAAL"))
        table, curve = (
            json.loads(next(folder.glob(f"files/media/table/{name}*")).read_text())
            for name in ("sentence_table", "sweep")
        )
        assert table["data"][0][1:3] == ["<script>", "=1+1"]
        curves.append(len(curve["data"]))
    assert sorted(curves) == [1, 2]


def test_a_wandb_failure_loses_no_run(evaluate, whole, monkeypatch):
    monkeypatch.setattr("wandb.init", None)
    with pytest.warns(UserWarning, match="wandb failed"):
        assert evaluate("run", "wandb.mode=offline").status == 0
    assert outcome("run") == whole


@pytest.mark.slow
def test_simuleval_drives_the_engine_to_the_same_words(simulmask):
    Path("en").write_text("\n".join([*ENGLISH[:3], "It grew by 3.5 percent in the last year."]))
    Path("fr").write_text("\n".join([*FRENCH[:3], "Il a crû de 3,5 pour cent."]), encoding="utf-8")
    settings = "model.dtype=float32", "policy.k=2"
    simulmask("eval", *settings, "data.source=en", "data.reference=fr", "output_dir=ours")
    run(
        *(sys.executable, "-c", "from simuleval.cli import main; main()", "--output", "theirs"),
        *("--agent-class", "simulmask.SimulEvalAgent", "--source", "en", "--target", "fr"),
        *("--settings", *settings),
    )
    ours, theirs = (read_instances(Path(name, "instances.log")) for name in ("ours", "theirs"))
    assert [one.prediction.split() for one in ours] == [one.prediction.split() for one in theirs]
    assert "3,5" in theirs[3].prediction
    # Held across a READ: a word that closed with punctuation, or with an early end token.
    held = [
        (word, later - delay)
        for one, other in zip(ours, theirs, strict=True)
        for word, delay, later in zip(one.prediction.split(), one.delays, other.delays, strict=True)
        if later != delay
    ]
    assert ("Bonjour,", 1) in held
    assert all(later > 0 for _, later in held)
    assert len(held) < sum(len(one.delays) for one in ours) / 3


def test_the_simuleval_agent_refuses_settings_that_it_would_ignore(capsys):
    from simulmask import SimulEvalAgent

    with pytest.raises(SystemExit):
        SimulEvalAgent(Namespace(settings=["segment=auto"]))
    assert "leave out segment and tail" in capsys.readouterr().err
