"""A command removes or replaces only what it wrote, once the replacement is whole, and no input."""

import json
import os
import resource
import shutil
import signal
import stat
import subprocess
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock

from simulmask import InputError, Translator
from simulmask.runs.outputs import OutputFolder
from tests.support.runs import COMMAND, PATIENCE, outcome
from tests.test_report import write_log
from tests.test_training import arguments

STOPPER = """
from simulmask import WaitK
from simulmask.training.schedules import WaitKSchedule

calls_left = None

def count_down():
    global calls_left
    if calls_left is not None and (calls_left := calls_left - 1) < 0:
        raise KeyboardInterrupt

class Policy(WaitK):
    def decide(self, progress):
        count_down()
        return super().decide(progress)

class Schedule(WaitKSchedule):
    def reads(self, pair, random):
        count_down()
        return super().reads(pair, random)
"""


@pytest.fixture
def stopper(simulmask, tmp_path, monkeypatch):
    """A policy and a schedule that press Ctrl-C after `calls_left` calls."""
    Path("stopper.py").write_text(STOPPER)
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("stopper")
    module.calls_left = None
    return module


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(one): one.read_bytes() for one in files if "/." not in f"/{one}"}


def plant(folder, *names, text="mine"):
    for path in (Path(folder, name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return {str(Path(folder, name)): text.encode() for name in names}


@contextmanager
def full_disk(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_kill_at_any_move_leaves_the_old_files_or_the_new(tmp_path, monkeypatch):
    def write(folder, text, *names):
        with folder.locked(), folder.drafting(removing=folder.written()) as draft:
            plant(draft, *names, text=text)

    def die_after(calls):
        numbers = count()

        def replace(*arguments):
            if next(numbers) >= calls:
                raise KeyboardInterrupt
            return os.rename(*arguments)

        return replace

    monkeypatch.chdir(tmp_path)
    seen = set()
    for calls in range(5):
        folder = OutputFolder(Path(str(calls)), "test")
        write(folder, "old", "a", "sub/b")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(Path, "replace", die_after(calls))
            write(folder, "new", "a", "c")
            raise KeyboardInterrupt
        with folder.locked():
            seen.add(frozenset((name[2:], text) for name, text in contents(folder.path).items()))
    old, new = {("a", b"old"), ("sub/b", b"old")}, {("a", b"new"), ("c", b"new")}
    assert seen == {frozenset(old), frozenset(new)}


@pytest.mark.parametrize("listed", ['{"format_version": 1, "files": ["../a"]}', "{", "[]"])
def test_a_list_that_cannot_be_trusted_is_refused(tmp_path, listed):
    plant(tmp_path, ".simulmask/test.json", text=listed)
    with pytest.raises(InputError, match="damaged"):
        OutputFolder(tmp_path, "test").written()


def test_translate_never_writes_over_an_input(simulmask, small):
    mine = plant(".", "in.txt", "terms.tsv", text="museum\tmusée\n")
    Path("link").symlink_to("in.txt")
    for more in (
        ["output=.stdin"],
        ["data.source=in.txt", "output=link"],
        ["logits.glossary=terms.tsv", "output=terms.tsv"],
    ):
        done = simulmask("translate", *small, "overwrite=true", *more, stdin=b"Hello")
        assert (done.status, "is the input" in done.err) == (2, True)
        assert Path(".stdin").read_text() == "Hello"
    assert mine.items() <= contents(".").items()
    assert simulmask("translate", *small, "output=/dev/null", stdin=b"Hello").status == 0


def test_an_interrupted_translation_does_not_look_whole(simulmask, small, stopper):
    plant(".", "out.txt")
    stopper.calls_left = 5
    policy = "policy._target_=stopper.Policy", "policy.k=1"
    done = simulmask(
        "translate", *small, *policy, "output=out.txt", "overwrite=true", stdin=b"a " * 20
    )
    (part,) = Path().glob("out.txt.*.part")
    assert (done.status, part.name in done.err) == (130, True)
    assert Path("out.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["sentences.tsv", "scores.json", "config.yaml", "instances.log"])
def test_eval_leaves_others_files_and_its_inputs(simulmask, small, name):
    mine = plant("out", name)
    for more, cause in [([], "did not write it"), ([f"data.source=out/{name}"], "is an input")]:
        done = simulmask(
            "eval", *small, "data.format=lines", "output_dir=out", "overwrite=true", *more
        )
        assert (done.status, cause in done.err, contents("out")) == (2, True, mine)


def test_eval_leaves_its_own_file_once_that_is_an_input(simulmask, small):
    run = "eval", *small, "data.limit=1", "output_dir=out", "overwrite=true"
    simulmask(*run)
    assert "is an input" in simulmask(*run, "data.source=out/scores.tsv", "data.format=lines").err


def test_eval_leaves_logs_that_are_named_like_a_ranks(simulmask, small, stopper):
    line = {"index": 1, "source_length": 1, "prediction": "foreign", "delays": [1]}
    mine = plant("out", "instances.1.log", "instances.2024-05.log", text=json.dumps(line) + "\n")
    run = "eval", *small, "policy._target_=stopper.Policy", "data.limit=2", "output_dir=out"
    for stopper.calls_left, more, status in [
        (0, [], 130),
        (None, [], 0),
        (None, ["overwrite=true"], 0),
    ]:
        assert simulmask(*run, *more).status == status
        assert mine.items() <= contents("out").items()
        assert "foreign" not in Path("out/instances.log").read_text()


@pytest.mark.slow
def test_a_run_stays_until_the_one_that_overwrites_it_is_whole(simulmask, small, stopper):
    run = "eval", *small, "data.limit=4", "batch_size=1"
    simulmask(*run, "policy.k=5", "output_dir=out")
    old, again = contents("out"), (*run, "policy._target_=stopper.Policy")
    stopper.calls_left = 25
    assert simulmask(*again, "output_dir=out", "overwrite=true").status == 130
    assert "1 run(s)" in simulmask("report", "runs=out", "output_dir=report").out
    assert contents("out") == old
    stopper.calls_left = None
    assert "Resuming" in simulmask(*again, "output_dir=out", "overwrite=true").err
    simulmask(*again, "output_dir=fresh")
    assert outcome("out") == outcome("fresh")
    stopper.calls_left = "no number"
    assert "the earlier run stays" in simulmask(*again, "output_dir=out", "overwrite=true").err
    assert outcome("out") == outcome("fresh")


def test_commands_of_the_same_second_get_a_folder_each(simulmask):
    shown = {simulmask("eval", "--cfg", "job", "--resolve").out for _ in range(8)}
    assert len(shown) == 8


@pytest.mark.parametrize("name", ["scores.json", "sentences.tsv"])
def test_score_leaves_others_files(simulmask, name):
    write_log("theirs", 1, 5)
    plant("theirs", name, "scores.tsv", "comet.json")
    before = contents("theirs")
    assert "did not write it" in simulmask("score", "run=theirs").err
    for _ in range(2):
        assert simulmask("score", "run=theirs", "output_dir=ours").status == 0
    assert contents("theirs") == before
    assert json.loads(Path("ours/scores.json").read_text())["LAAL"] == 1


@pytest.mark.parametrize(
    "name", ["report.html", "report/scores.csv", "report/quality.pdf", "report"]
)
def test_report_leaves_others_files(simulmask, name):
    write_log("runs/a", 1, 5)
    mine = plant("out", name)
    assert simulmask("report", "runs=runs", "output_dir=out").status == 2
    assert contents("out") == mine


@pytest.mark.parametrize("has_list", [True, False], ids=["now", "as 0.1.0 left it"])
def test_a_report_replaces_its_own_files_and_no_others(simulmask, has_list):
    write_log("runs/a", 1, 5)
    simulmask("report", "runs=runs")
    mine = plant("runs/report", "notes.md")
    if not has_list:
        shutil.rmtree("runs/.simulmask")
    write_log("runs/b", 1, 5, sentences=4)
    assert simulmask("report", "runs=runs").status == 0
    assert mine.items() <= contents("runs").items()
    assert sorted(one.name for one in Path("runs/report").glob("scores*.csv")) == [
        "scores-1.csv",
        "scores-2.csv",
    ]


def test_a_sweep_leaves_anothers_multirun_file(simulmask, small):
    mine = plant("s", "multirun.yaml")
    assert simulmask("eval", "-m", *small, "data.limit=1", "output_dir=s").status == 0
    assert mine.items() <= contents("s").items()


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_verify_replaces_only_its_own_picture(simulmask, llama_folder, kind):
    verify = "verify", f"model.name={llama_folder}", "data.limit=1", f"picture=mask.{kind}"
    plant(".", f"mask.{kind}")
    assert [simulmask(*verify, *more).status for more in ([], ["overwrite=true"], [])] == [2, 0, 0]


@pytest.fixture
def train(simulmask, llama_folder):
    return lambda *more, model=llama_folder: simulmask(*arguments(model, "output_dir=ck", *more))


def test_a_model_stays_until_the_one_that_overwrites_it_is_whole(train, stopper):
    train("lora.rank=2")
    mine = plant(
        "ck", "adapter_notes.txt", "model-old.safetensors", "checkpoint-500/a", "README.md"
    )
    old, again = contents("ck"), ("schedule._target_=stopper.Schedule", "train.save_every=1")
    stopper.calls_left = 30
    assert train(*again, "overwrite=true").status == 130
    assert contents("ck") == old
    stopper.calls_left = None
    assert "Resuming" in train(*again, "overwrite=true").err
    assert mine.items() <= contents("ck").items()
    assert not Path("ck/adapter_config.json").exists()
    assert [one.name for one in Path("ck").glob("checkpoint-*")] == ["checkpoint-500"]
    assert Translator.from_pretrained("ck").translate(["Hello"])


@pytest.mark.parametrize(
    "name", ["tokenizer.json", "adapter_config.json", "training.json", "checkpoint-2/a"]
)
def test_train_refuses_others_files_before_it_starts(train, monkeypatch, name):
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", None)
    mine = plant("ck", name)
    for more in ([], ["overwrite=true"]):
        assert "did not write it" in train("train.save_every=2", *more).err
    assert contents("ck") == mine


def test_train_leaves_an_adapters_base(train):
    train()
    train("lora.rank=2", "output_dir=adapter", model="ck")
    before = contents("ck")
    assert "holds the model to be tuned" in train("overwrite=true", model="adapter").err
    assert contents("ck") == before


def test_two_trainings_do_not_share_a_folder(train):
    Path("ck").mkdir()
    with FileLock("ck/.lock"):
        assert "another process is writing" in train().err


@pytest.mark.parametrize("more", [["train.save_every=2"], [], ["lora.rank=64"]])
def test_a_full_disk_in_training_gets_one_line_and_loses_nothing(train, more):
    train("train.max_steps=1")
    old = contents("ck")
    with full_disk(50_000):
        done = train("overwrite=true", *more)
    assert (done.status, "if the disk is full" in done.err.splitlines()[-1]) == (2, True)
    assert contents("ck") == old
    assert train("overwrite=true", *more).status == 0
    modes = {stat.S_IMODE(one.stat().st_mode) for one in Path("ck").glob("[!.]*")}
    assert modes == {stat.S_IMODE(Path(".stdin").stat().st_mode)}


@pytest.mark.slow
def test_a_killed_training_resumes(train, llama_folder):
    more = "train.save_every=1", "train.max_steps=30"
    with subprocess.Popen([*COMMAND, *arguments(llama_folder, "output_dir=ck", *more)]) as process:
        while process.poll() is None and not Path("ck/checkpoint-2").exists():
            time.sleep(0.005)
        process.kill()
        assert process.wait(PATIENCE) == -signal.SIGKILL
    assert "Resuming" in train(*more).err
    train(*more, "output_dir=whole")
    assert Path("ck/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
