"""A recogniser that is behind takes all the sound that has arrived. No real clock is read."""

import json
import os
import random
from pathlib import Path
from threading import Event, Thread
from typing import ClassVar

import numpy as np
import pytest
import soundfile
import yaml

from simulmask import InputError, Listener, Recogniser, TimedText, load_run
from simulmask.cli import translate
from simulmask.evaluation import recordings
from simulmask.media.audio import MOST_AT_ONCE, RATE, as_arrived
from tests.support.runs import PATIENCE

DEPENDS = "depend on the machine's speed"


class Slow(Recogniser, Listener):
    """Each pass takes `cost` seconds of the fake clock, and gives one word."""

    now = 0.0
    passes: ClassVar[list[float]] = []  # seconds of sound in each

    def __init__(self, cost):
        self.cost = cost

    def listener(self, recording):
        return self

    def feed(self, samples):
        if not len(samples):
            return []
        Slow.now += self.cost
        self.passes.append(len(samples) / RATE)
        return [TimedText("Hello. ")]

    def close(self):
        return []


@pytest.fixture
def slow(simulmask, small, monkeypatch):
    """Runs a command on 10.25 seconds of sound."""
    monkeypatch.setattr(recordings, "perf_counter", lambda: Slow.now)
    soundfile.write("a.wav", np.zeros(round(10.25 * RATE)), RATE)

    def run(cost, *more, command=("eval", "data.audio=a.wav", "output_dir=run")):
        Slow.passes.clear()
        own = f"recogniser._target_={__name__}.Slow", f"+recogniser.cost={cost}"
        return simulmask(*command, *small, "recogniser=custom", *own, "speech.step=1", *more)

    return run


def test_a_worked_example(slow):
    """The passes end at 3.5, 6, 8.5, 11 and 13.5 seconds."""
    assert DEPENDS in slow(2.5).err
    assert Slow.passes == [1, 2, 3, 2, 2.25]
    (talk,) = load_run("run").logged
    assert talk.joined_steps == 6
    times = {(1000, 3500), (3000, 6000), (6000, 8500), (8000, 11000), (10250, 13500)}
    assert len(set(talk.delays)) > 2
    assert set(zip(talk.delays, talk.elapsed, strict=True)) <= times


@pytest.mark.parametrize(("cost", "more"), [(0.99, ()), (2.5, ("data.catch_up=false",))])
def test_nothing_is_joined_in_real_time_or_if_it_is_turned_off(slow, cost, more):
    outcome = slow(cost, *more)
    assert (outcome.status, Slow.passes) == (0, [1] * 10 + [0.25])
    assert DEPENDS not in outcome.err


@pytest.mark.parametrize("seed", range(3))
def test_lag_never_grows(slow, seed):
    draw = random.Random(seed)
    cost, seconds = draw.uniform(1.5, 6), draw.randrange(40, 60)
    soundfile.write("a.wav", np.zeros(seconds * RATE), RATE)
    assert slow(cost).status == 0
    (talk,) = load_run("run").logged
    assert sum(Slow.passes) == talk.source_length / 1000 == seconds
    lags = np.subtract(talk.elapsed, talk.delays) / 1000
    assert cost - 0.01 < lags.min() <= lags.max() < 2 * cost + 1


def test_a_pass_is_bounded_and_a_file_that_breaks_off_loses_nothing(slow):
    soundfile.write("a.wav", np.zeros(60 * RATE), RATE)
    Path("a.wav").write_bytes(Path("a.wav").read_bytes()[: -2 * RATE * 10 - 2])
    assert "cannot read" in slow(100).err
    assert Slow.passes == pytest.approx([1, MOST_AT_ONCE, 49 - MOST_AT_ONCE], abs=0.01)


def test_the_warning_outlasts_a_resume_and_reaches_score_and_report(slow, simulmask):
    soundfile.write("b.wav", np.zeros(RATE), RATE)
    Path("fr").write_text("Bonjour.\nSalut.\n")
    command = "eval", "data.audio=[a.wav,b.wav]", "data.reference=fr", "output_dir=run"
    assert slow(2.5, command=command).status == 0
    log = Path("run/instances.log")
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    assert "behind in 1 of 2" in slow(2.5, command=command).err
    assert Slow.passes == [1]
    assert DEPENDS in simulmask("score", "run=run").err
    warnings = json.loads(Path("run/scores.json").read_text())["warnings"]
    assert sum(DEPENDS in text for text in warnings) == 1
    assert simulmask("report", "runs=run", "output_dir=out").status == 0
    assert "behind in 1 of 2" in Path("out/report.html").read_text("utf-8")
    assert "data.catch_up=True, not False" in slow(2.5, "data.catch_up=false", command=command).err


def test_a_run_of_the_release_goes_on_step_by_step(slow, simulmask):
    assert slow(2.5, "data.catch_up=false", "protect=false").status == 0
    record = yaml.safe_load((path := Path("run/run.yaml")).read_text())
    del record["settings"]["data.catch_up"], record["config"]["data"]["catch_up"]
    del record["settings"]["protect"], record["config"]["protect"]
    path.write_text(yaml.safe_dump(record))
    assert simulmask("eval", "run=run", "output_dir=again").status == 0
    assert load_run("again").logged[0].joined_steps is None
    assert "data.catch_up=False, not True" in slow(2.5, "data.catch_up=true").err
    for _ in range(2):
        Path("run/instances.log").write_text("")
        assert "stays with data.catch_up=false" in slow(2.5).err
        assert len(Slow.passes) == 11


@pytest.mark.parametrize("command", ["eval", "translate"])
def test_text_cannot_catch_up(simulmask, command):
    assert "needs a data.audio" in simulmask(command, "data.catch_up=false").err


def test_live_blocks_are_joined_and_only_so_many_are_read_ahead():
    read, is_busy, is_full = [], Event(), Event()

    def blocks():  # of 10 seconds, so three fit; the reader holds one more
        for number in range(20):
            read.append(number)
            if number == 4:
                is_full.set()
            yield np.array([number])
            is_busy.wait(PATIENCE)
        raise InputError("broken")

    arriving = as_arrived(blocks(), MOST_AT_ONCE / 3)
    assert list(next(arriving)) == [0]
    is_busy.set()
    assert is_full.wait(PATIENCE)
    assert len(read) == 5
    heard = list(next(arriving))
    assert heard == [1, 2, 3]
    with pytest.raises(InputError, match="broken"):
        heard.extend(number for block in arriving for number in block)
    assert heard == list(range(1, 20))


@pytest.mark.parametrize(
    ("name", "more", "joins"),
    [("pipe", (), True), ("pipe", ("data.catch_up=false",), False), ("a.wav", (), False)],
)
def test_translate_catches_up_only_with_a_pipe(slow, monkeypatch, name, more, joins):
    is_read, blocks, feed = Event(), translate.audio_blocks, Slow.feed

    def noting_the_end(*how):
        yield from blocks(*how)
        is_read.set()

    def held_up(self, samples):
        assert not joins or is_read.wait(PATIENCE)
        return feed(self, samples)

    monkeypatch.setattr(translate, "audio_blocks", noting_the_end)
    monkeypatch.setattr(Slow, "feed", held_up)
    if name == "pipe":
        os.mkfifo(name)
        Thread(
            target=Path(name).write_bytes, args=[Path("a.wav").read_bytes()], daemon=True
        ).start()
    outcome = slow(0, *more, command=("translate", f"data.audio={name}"))
    assert outcome.status == 0, outcome.err
    assert sum(Slow.passes) == 10.25
    assert len(Slow.passes) <= 2 if joins else len(Slow.passes) == 11
