"""The run folders, checkpoints and reports that the releases wrote."""

import csv
from pathlib import Path

import pytest

from simulmask import InputError, load_run
from tests.release.stored import (
    CHECKPOINTS,
    DATA,
    DECODING,
    HALF_DONE,
    LOADED,
    REPORT,
    RESUMING,
    RUNS,
    STATE,
    UNFINISHED,
    evaluate_loaded,
    evaluation,
    expected,
    losses,
    outputs,
    read,
    write_decision,
    write_weights,
)

pytestmark = pytest.mark.usefixtures("stored")
FINISHED = [name for name in RUNS if name not in HALF_DONE]


@pytest.fixture
def succeed(simulmask):
    def succeed(*arguments):
        outcome = simulmask(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    return succeed


def assert_holds(now, released, but=("signatures",)):  # which name libraries' versions
    """Later releases may add entries."""
    if isinstance(released, dict):
        for key in released.keys() - {*but}:
            assert_holds(now[key], released[key])
    else:
        assert now == released or now == pytest.approx(released)


@pytest.mark.parametrize("name", [*FINISHED, LOADED])
def test_a_finished_run_opens_and_scores_as_it_did(succeed, name):
    released, run = read(f"{name}/scores.json"), load_run(name)
    texts = [text for text, _ in expected(name)]  # a talk has one, which is cut for scoring
    assert " ".join(one.prediction for one in run.sentences) == " ".join(texts)
    assert run.scores["chrF"] == pytest.approx(released["chrF"])
    Path(name, "scores.json").unlink()
    succeed("score", f"run={name}")
    assert_holds(read(f"{name}/scores.json"), released)


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_is_not_run_again_unless_overwritten(simulmask, succeed, name):
    log, released = Path(name, "instances.log"), read(f"{name}/scores.json")
    lines = log.read_text()  # which hold clocks
    succeed(*evaluation(name))
    assert log.read_text() == lines
    assert_holds(read(f"{name}/scores.json"), released)
    assert "max_target_tokens" in simulmask(*evaluation(name), "max_target_tokens=9").err
    succeed(*evaluation(name), "overwrite=true", "protect=false")
    assert (outputs(name), log.read_text() != lines) == (expected(name), True)


def test_a_run_of_a_loaded_model_counts_as_finished_and_resumes():
    log = Path(LOADED, "instances.log")
    lines = log.read_text().splitlines(keepends=True)
    evaluate_loaded()
    assert log.read_text() == "".join(lines)
    log.write_text("".join(lines[:4]))
    evaluate_loaded()
    assert log.read_text().startswith("".join(lines[:4]))
    assert outputs(LOADED) == expected(LOADED)
    write_weights(Path("base"), seed=99)
    with pytest.raises(InputError, match="overwrite"):
        evaluate_loaded()


@pytest.mark.parametrize("name", HALF_DONE)
def test_a_run_that_two_processes_left_half_done_resumes(simulmask, succeed, name):
    (second,) = Path(name).rglob("instances.1.log")
    done = {
        *Path(name, "instances.log").read_text().splitlines(),
        second.read_text().split("\n")[0],
    }
    assert "unfinished" in simulmask("score", f"run={name}").err
    succeed(*evaluation(name))
    assert outputs(name) == expected(name)
    assert done < {*Path(name, "instances.log").read_text().splitlines()}
    assert not second.exists()


@pytest.mark.parametrize(
    ("arguments", "write", "model"),
    [
        (evaluation("half"), write_weights, "base"),
        (evaluation("v2/half"), write_weights, "base"),
        (evaluation("v2/of_wide"), write_weights, "v2/wide"),
        (evaluation("v2/of_lora"), write_weights, "v2/lora"),
        (evaluation("v2/of_lora"), write_weights, "base"),
        (evaluation("v2/of_learned"), write_decision, "v2/learned"),
        (RESUMING, write_weights, "base"),
    ],
)
def test_stored_work_does_not_go_on_with_other_weights(simulmask, arguments, write, model):
    write(Path(model), seed=99)
    outcome = simulmask(*arguments)
    assert (outcome.status, "overwrite=true" in outcome.err) == (2, True)


@pytest.mark.parametrize("name", ["finished", "v2/talk", "v2/of_learned"])
def test_a_stored_run_can_be_repeated(succeed, name):
    succeed("eval", f"run={name}", "output_dir=again")
    assert outputs("again") == expected(name)


def test_own_metrics_are_kept_without_their_code(succeed):
    Path("released_code.py").unlink()
    released = read("v2/measured/scores.json")
    succeed("report", "runs=v2/measured", "latency=longest_silence", "output_dir=.")
    (row,) = table(".")
    assert float(row["longest_silence"]) == pytest.approx(released["longest_silence"])


def table(report):
    with Path(report, "report/scores.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_stored_runs_are_reported_beside_new_ones_over_a_stored_report(succeed):
    for name in read(f"{REPORT}/.simulmask/report.json")["files"]:  # only the list is kept here
        Path(REPORT, name).parent.mkdir(exist_ok=True)
        Path(REPORT, name).touch()
    succeed(*evaluation("finished"), "policy.k=4", "protect=false", "output_dir=new")
    runs = "runs=[finished,half,v2/finished,v2/half,new]"
    assert "half" in succeed("report", runs, f"output_dir={REPORT}").err
    rows = table(REPORT)
    assert [row["setting"] for row in rows] == ["k=2", "k=3", "k=4"]
    assert len({row["system"] for row in rows}) == 1
    for row, name in zip(rows, ["finished", "v2/finished", "new"], strict=True):
        assert float(row["LAAL"]) == pytest.approx(read(f"{name}/scores.json")["LAAL"])


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_translates_as_it_did(simulmask, succeed, name):
    model = f"model.name={name}", *DATA
    succeed("eval", *model, *DECODING, "protect=false", "output_dir=run")
    assert outputs("run") == expected(name)
    assert "model.override" in simulmask("eval", *model, "target_lang=it").err
    succeed("verify", *model, "data.limit=1")


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_training_is_known_as_finished_or_goes_on(simulmask, succeed, name):
    train = "train", *CHECKPOINTS[name], f"output_dir={name}"
    assert "already trained" in succeed(*train).out
    released = read(record := Path(name, "simulmask.json"))
    record.unlink()  # it is written last
    assert "unfinished" in simulmask("eval", f"model.name={name}").err
    succeed(*train)
    assert_holds(read(record), released, but=("format_version", "prompt_edition"))
    succeed(*train, "overwrite=true")


def test_an_unfinished_training_resumes_from_its_state(succeed):
    succeed("eval", f"model.name={STATE}", *DATA, *DECODING, "data.limit=1")
    succeed(*RESUMING)
    assert losses(UNFINISHED) == pytest.approx(expected(UNFINISHED), abs=1e-4)
    assert not Path(STATE).exists()
