"""The search against an exhaustive grid, and the command on a tiny model."""

import json
import random
from itertools import accumulate
from math import inf
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import soundfile
import yaml
from simulstream.config import yaml_config
from simulstream.server.speech_processors import build_speech_processor

import simulmask as package
from simulmask import HoldN, InputError, Translator, load_run, metric, tune
from simulmask.cli.composing import composed, parse
from simulmask.cli.conf_folder import CONFIG_DIR, options
from simulmask.evaluation.bracketing import Outcome, best, next_place
from simulmask.models import loading
from tests.support.runs import outcome

TUNED = "--config-dir", "out/conf", "experiment=tuned"
MINE = """
from simulmask import Action, Policy, metric

class Behind(Policy):
    def __init__(self, words=2):
        self.words = words

    def decide(self, progress):
        return Action.WRITE if progress.lag >= self.words else Action.READ

@metric(higher_is_better=False)
def off_two(output):
    return abs(output.delays[0] - 2)
"""


def searched(grid, first, trials=inf):
    tried, place = {}, first
    while place is not None and len(tried) < trials:
        assert place in range(len(grid))
        assert place not in tried
        tried[place] = grid[place]
        place = next_place(tried, len(grid))
    return tried


def rising_loads(chance, count):
    """Straight or bent, and uneven. The budget may lie beyond either end."""
    power = chance.choice([0.5, 1, 2])
    sums = list(accumulate(chance.uniform(0.5, 1.5) for _ in range(count)))
    lags = [1 + 12 * (total / sums[-1]) ** power for total in sums]
    budget = chance.uniform(0.5, 14)
    return [lag / budget for lag in lags]


@pytest.mark.parametrize("count", [2, 16, 101])
@pytest.mark.parametrize("order", [1, -1], ids=["as declared", "range given backwards"])
def test_eight_trials_find_what_the_grid_finds_if_lag_buys_quality(count, order):
    for seed in range(300):
        chance = random.Random(seed)
        grid = [Outcome(load, load**0.5) for load in rising_loads(chance, count)][::order]
        found = grid[best(searched(grid, chance.randrange(count), trials=8))]
        fitting = [load for load, _ in grid if load <= 1]
        assert found.fits == bool(fitting), seed
        if fitting:
            assert found.load >= (0.98 if count < 100 else 0.95) or found.load == max(fitting), seed


def test_a_peak_of_quality_within_the_budget_is_found():
    counts = []
    for seed in range(300):
        chance = random.Random(seed)
        peak, loads = chance.uniform(0, 15), rising_loads(chance, 16)
        grid = [Outcome(load, -abs(place - peak)) for place, load in enumerate(loads)]
        tried = searched(grid, chance.randrange(16))
        counts.append(len(tried))
        if loads[0] <= 1:
            assert grid[best(tried)].quality == max(q for load, q in grid if load <= 1), seed
    assert fmean(counts) < 7


def test_on_any_curve_it_ends_and_gives_the_best_trial_that_fits():
    for seed in range(300):
        chance = random.Random(seed)
        loads = chance.choices([-0.2, 0.5, 0.99, 1, 1.01, 2, inf], k=chance.randint(1, 30))
        grid = [Outcome(load, chance.random()) for load in loads]
        tried = searched(grid, chance.randrange(len(grid)))
        fitting = [trial for trial in tried.values() if trial.load <= 1]
        assert not fitting or grid[best(tried)] == max(fitting, key=lambda trial: trial.quality)


def test_where_hurry_costs_computing_the_least_lag_is_sought_in_the_middle():
    grid = [Outcome(0.9 + abs(place - 5) / 5, 0) for place in range(16)]
    assert best(searched(grid, 2, trials=8)) == 5


@pytest.mark.parametrize(
    "name", sorted({*options("policy")} - {"custom", "offline", "retranslate"})
)
def test_each_policy_takes_all_the_values_that_it_names(name):
    given = yaml.safe_load((CONFIG_DIR / "policy" / f"{name}.yaml").read_text())
    kind = getattr(package, given.pop("_target_").rpartition(".")[2])
    given |= {"language_model": print} if name == "taf" else {}
    setting = kind.trade_off.setting
    values = kind.trade_off.values(given[setting])
    assert given[setting] in values
    assert (values[0], values[-1]) == kind.trade_off[1:3]
    assert [getattr(kind(**given | {setting: value}), setting) for value in values] == values


def test_the_command_finds_the_grids_best_and_its_config_repeats_that_run(
    simulmask, small, monkeypatch
):
    loaded, load = [], loading.load_weights
    monkeypatch.setattr(loading, "load_weights", lambda *a, **k: loaded.append(a) or load(*a, **k))
    system = *small, "logits.repetition_penalty=1.5", "about=At ${5} each", "data.limit=2"
    command = "tune", *system, "quality=chrF", "between=[1,6]", "output_dir=out"
    done = simulmask(*command, "budget.DAL=4.5", "budget.AP=9")
    assert (done.status, len(loaded)) == (0, 1), done.err

    simulmask("eval", "-m", *system, "policy.k=1,2,3,4,5,6", "output_dir=grid")
    grid = dict(enumerate((load_run(path).scores for path in sorted(Path("grid").glob("*=*"))), 1))
    fitting = [k for k in grid if grid[k]["DAL"] <= 4.5]
    assert 1 < len(fitting) < 6
    k = max(fitting, key=lambda k: grid[k]["chrF"])
    assert f"Best: policy.k={k}, with chrF {grid[k]['chrF']:.2f}" in done.out
    assert "over the budget" in done.out

    assert simulmask("eval", *TUNED, "data.limit=2", "output_dir=again").status == 0
    assert outcome("again") == outcome(f"out/policy.k={k}")
    assert load_run("again").record["settings"] == load_run(f"out/policy.k={k}").record["settings"]
    line = load_run("again").sentences[0]
    translated = simulmask("translate", *TUNED, stdin=line.source.encode())
    assert translated.out.strip() == line.prediction.strip()
    served = parse("serve", composed("serve", ["hydra.searchpath=[out/conf]", TUNED[-1]]))
    assert (served.policy["k"], served.about) == (k, "At ${5} each")
    assert "WaitK" not in simulmask("eval", *TUNED, "policy=hold_n", "--cfg=job").out
    trials = len(list(Path("out").glob("policy.k=*")))
    assert f"{trials} run(s)" in simulmask("report", "runs=out").out

    monkeypatch.setattr(loading, "load_weights", None)
    assert simulmask(*command, "budget.DAL=4.5", "budget.AP=9").out == done.out


def test_a_runs_settings_are_tuned_for_each_budget_of_a_sweep(simulmask, small):
    simulmask("eval", *small, "data.limit=1", "policy=read_write", "policy.m=1", "output_dir=run")
    done = simulmask("tune", "-m", "run=run", "budget.DAL=2.5,99", "trials=2", "output_dir=out")
    assert done.status == 0, done.err
    assert len(list(Path("out").glob("budget.DAL=*/simulstream.yaml"))) == 2
    assert load_run("out/budget.DAL=2.5,trials=2/policy.n=1").record["settings"]["policy.m"] == 1


def test_speech_is_tuned_with_computing_and_simulstream_takes_the_result(simulmask, small):
    soundfile.write("a.wav", np.zeros(4 * 16000), 16000)
    words = enumerate(["Good", "day", "to", "all", "of", "you."])
    Path("words.ctm").write_text("".join(f"a 1 {n / 2} 0.4 {word}\n" for n, word in words))
    Path("seg.yaml").write_text("- {wav: a.wav, offset: 0, duration: 4}\n")
    Path("ref").write_text("Bonjour à vous tous.\n", encoding="utf-8")
    done = simulmask(
        *("tune", *small, "recogniser=timed_words", "recogniser.file=words.ctm", "policy.k=1"),
        *("data.audio=a.wav", "data.segments=seg.yaml", "data.reference=ref", "output_dir=out"),
        *("budget.StreamLAAL_CA=9000", "vary=speech.step", "between=[0.5,2]", "trials=3"),
        "speech.step=0.5",
    )
    assert done.status == 0, done.err
    config = yaml_config("out/simulstream.yaml")
    assert f"Best: speech.step={config.speech_chunk_size}," in done.out
    processor, size = build_speech_processor(config), int(16000 * config.speech_chunk_size)
    sound = np.zeros(4 * 16000, np.float32)
    steps = [processor.process_chunk(sound[at : at + size]) for at in range(0, len(sound), size)]
    text = "".join(step.new_string for step in [*steps, processor.end_of_stream()])
    (line,) = load_run(f"out/speech.step={config.speech_chunk_size}").logged
    assert text.split() == line.prediction.split() != []


def test_a_policy_and_a_metric_of_ones_own(simulmask, small):
    Path("tuned_by_me.py").write_text(MINE)
    command = "tune", *small, "data.limit=1", "policy=custom", "policy._target_=tuned_by_me.Behind"
    own = "metrics=[tuned_by_me.off_two]", "quality=off_two", "budget.YAAL=99", "output_dir=out"
    done = simulmask(*command, *own, "vary=policy.words", "between=[1,40]", "+policy.words=5")
    assert "Best: policy.words=2, with off_two 0.00" in done.out, done.err
    assert json.loads(Path("out/policy.words=40/scores.json").read_text())["YAAL"] is None
    assert "words: 2" in simulmask("eval", *TUNED, "--cfg=job").out


def test_a_budget_that_nothing_meets(simulmask, small):
    done = simulmask("tune", *small, "data.limit=1", "budget.DAL=0.5", "output_dir=out")
    assert (done.status, done.out.count("over the budget")) == (2, 2)
    assert "no policy.k that was tried meets the budget; the nearest is 1" in done.err
    assert not Path("out/conf").exists()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("budget.AL=null", "such as budget.LAAL=3"),
        ("budget.LAL=3", "unknown setting 'budget.LAL'"),
        ("+budget.BLEU=3", "a budget takes a latency metric"),
        ("budget.AL=0", "budget.AL must be above 0"),
        ("budget.LAAL_CA=900", "is for speech"),
        ("budget.LAAL_ms=900", "needs a source_rate"),
        ("budget.LongYAAL=3", "is for whole talks"),
        ("quality=COMET", "quality must be one of BLEU"),
        ("data.source=source", "needs a data.reference"),
        ("policy=offline", "Offline names no setting"),
        ("vary=policy.stride", "needs its range"),
        ("vary=policy.kk between=[1,2]", "not 'policy.kk'"),
        ("vary=batch_size between=[1,2]", "not 'batch_size'"),
        ("between=[3]", "two different numbers"),
        ("between=[0,5]", "k must be a whole number of at least 1"),
        ("between=[1,2.5]", "by whole numbers"),
        ("scale=linear", "k must be a whole number"),
        ("policy=learned between=[0.5,0]", "a range above 0"),
        ("policy=learned", "has learnt no READ/WRITE decision"),
        ("output_dir=.", "simulstream.yaml exists"),
    ],
)
def test_bad_settings_are_refused_before_the_weights_load(
    simulmask, small, monkeypatch, typed, message
):
    monkeypatch.setattr(loading, "load_weights", None)
    Path("source").write_text("The house is small.\n")
    Path("simulstream.yaml").write_text("mine")
    done = simulmask("tune", *small, "budget.AL=3", *typed.split())
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err


def test_from_python(llama_folder, tmp_path):
    translator = Translator.from_pretrained(
        llama_folder, target_lang="fr", dtype="float32", max_target_tokens=16
    )
    patience = metric(lambda output: output.delays[0], name="patience")
    texts = translator, ["The house by the lake is very small."], ["La maison est petite."]
    own = {"metrics": patience, "quality": "patience", "output_dir": tmp_path / "k"}
    tuned = tune(*texts, budget={"patience": 5}, **own)
    assert (tuned.setting, tuned.value, tuned.runs[5].scores["patience"]) == ("policy.k", 5, 5)
    with pytest.raises(InputError, match=r"no policy\.n that was tried"):
        tune(*texts, policy=HoldN(min_lag=3), budget={"DAL": 2}, output_dir=tmp_path / "n")
