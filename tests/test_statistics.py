"""Per-sentence scores, intervals, significance and lag in milliseconds."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from simulmask import InputError
from simulmask.corpora.timestamps import parse_timestamps
from simulmask.decoding import engine
from simulmask.scoring import quality
from simulmask.scoring.instances import Instance
from simulmask.scoring.scores import score
from simulmask.scoring.statistics import Statistic
from simulmask.scoring.timing import timed_traces
from simulmask.text.units import Unit
from tests.test_scoring import FR, random_instances


def damaged(instances, every):
    return [
        replace(one, prediction=" ".join(reversed(one.prediction.split())))
        if one.index % every == 0
        else one
        for one in instances
    ]


def test_sentence_scores_and_several_references_are_sacrebleus(monkeypatch):
    monkeypatch.setattr(quality, "_BLOCK", 7)
    others = [one.reference for one in random_instances(1)]
    instances = [replace(one, more_references=[others[one.index]]) for one in random_instances(0)]
    scores = score(instances, FR)
    texts = [one.prediction for one in instances], [[one.reference for one in instances], others]
    assert scores.metrics["BLEU"] == sacrebleu.corpus_bleu(*texts).score
    assert scores.metrics["chrF"] == sacrebleu.corpus_chrf(*texts).score
    assert scores.signatures["BLEU"].startswith("nrefs:2")
    assert scores.per_sentence()["BLEU"] == [
        sacrebleu.sentence_bleu(one.prediction, [one.reference, *one.more_references]).score
        for one in instances
    ]


def test_intervals_and_significance_agree_with_sacrebleu():
    base = [replace(one, prediction=one.reference) for one in random_instances(2)]
    systems = {"base": damaged(base, 4), "close": damaged(base, 3), "far": damaged(base, 1)}
    texts = [(name, [one.prediction for one in run]) for name, run in systems.items()]
    references = [[one.reference for one in base]]
    test = PairedTest(texts, {"BLEU": sacrebleu.BLEU()}, references, test_type="bs", n_samples=1000)
    theirs = dict(zip(systems, test()[1]["BLEU"], strict=True))
    ours = {name: score(run, FR).statistics["BLEU"] for name, run in systems.items()}
    for name, statistic in ours.items():
        low, high = statistic.interval
        assert (high - low) / 2 == pytest.approx(theirs[name].ci, rel=1e-4)
    assert ours["far"].p_value(ours["base"]) == pytest.approx(theirs["far"].p_value)
    assert ours["base"].p_value(ours["base"]) == 1


@pytest.mark.parametrize("seed", range(4))
def test_p_values_of_means_agree_with_a_paired_z_test(seed):
    random = np.random.default_rng(seed)
    base, gains = random.normal(0, 9, 200), random.normal(0.05, 1, 200)
    expected = 2 * NormalDist().cdf(-abs(gains.mean()) / gains.std() * 200**0.5)
    one, other = (Statistic.mean_of(values.tolist()) for values in (base, base + gains))
    assert one.p_value(other) == pytest.approx(expected, abs=0.05)


def test_a_backlog_carries_on_until_the_source_pauses():
    """Words arrive at 1, 2, 3 and 9 s; each of the four outputs takes 1.5 s to compute."""
    instance = Instance(
        *(0, "a b c d", 4, "w x y z", "w x y z", [1, 2, 3, 4]),
        source_ms=[1000, 2000, 3000, 9000],
        read_clock_ms=[0, 1500, 3000, 4500],
        write_clock_ms=[1500, 3000, 4500, 6000],
    )
    ideal, aware = timed_traces(instance, Unit.WORD, None)
    assert (ideal.delays, ideal.source_length) == ([1000, 2000, 3000, 9000], 9000)
    assert aware.delays == [2500, 4000, 5500, 10500]
    scores = score([instance], FR, source_rate=120)
    assert scores.metrics["LAAL_ms"] == 500 * scores.metrics["LAAL"]
    assert scores.metrics["LAAL_CA_ms"] == 2000
    assert scores.totals["ms_per_word_p95"] == 1500


def test_a_slow_model_moves_only_the_computation_aware_scores(simulmask, small, monkeypatch):
    def scores(step_seconds):
        ticks = (tick * step_seconds for tick in range(10**6))
        monkeypatch.setattr(engine, "perf_counter", lambda: next(ticks))
        simulmask("eval", *small, "source_rate=150", "batch_size=4", f"output_dir={step_seconds}")
        return json.loads(Path(f"{step_seconds}/scores.json").read_text())

    instant, slow = scores(0), scores(2)
    moved = {name for name in instant["intervals"] if instant[name] != slow[name]}
    assert moved == {f"{name}_CA_ms" for name in ("AL", "LAAL", "YAAL", "DAL")}
    assert instant["LAAL_CA_ms"] == instant["LAAL_ms"] < slow["LAAL_CA_ms"]
    assert slow["signatures"]["timing"].endswith("valid-only-at-streams:4")


def test_timestamps_give_what_their_rate_gives(simulmask, small):
    Path("source").write_text("The museum is open today\n\nThanks a lot\n")
    Path("times").write_text("[0.5,1, 1.5 2 2.5]\n\n0,5; 1,0; 1,5\n")
    lags = []
    for name, setting in [("a", "data.timestamps=times"), ("b", "source_rate=120")]:
        simulmask("eval", *small, "data.source=source", setting, f"output_dir={name}")
        lags.append(json.loads(Path(name, "scores.json").read_text())["DAL_ms"])
    assert lags[0] == lags[1] > 0


@pytest.mark.parametrize(("line", "message"), [("1 2", "2 times for 3"), ("2 1 3", "never fall")])
def test_bad_timestamps(line, message):
    with pytest.raises(InputError, match=message):
        parse_timestamps(line, 3, row=1)


def test_score_tests_against_a_baseline(simulmask):
    base = [
        replace(line, prediction=line.reference, delays=[1] * len(line.reference.split()))
        for line in random_instances(2)
    ]
    for name, run in {"a": base, "b": damaged(base, 1), "c": random_instances(3)}.items():
        Path(name).mkdir()
        Path(name, "instances.log").write_text("\n".join(one.to_json() for one in run))
    lines = simulmask("score", "run=a", "baseline=b").out.split("Against")[1].splitlines()
    assert [line.split()[-1] for line in lines if line.split()[:1] in (["BLEU"], ["AL"])] == [
        *("0.001", "1.000")
    ]
    assert "other sentences" in simulmask("score", "run=a", "baseline=c").err


STAND_IN = """
import argparse, json
parser = argparse.ArgumentParser()
for name in ("sources", "translations", "references", "to_json"):
    parser.add_argument(f"--{name}")
args, _ = parser.parse_known_args()
rows = [{"COMET": len(line.split())} for line in open(args.sources, encoding="utf-8")]
json.dump({args.translations: rows}, open(args.to_json, "w"))
"""


def test_comet_is_called_once_and_its_failure_loses_nothing(simulmask, small):
    """A stand-in for comet-score, with its arguments and its output format."""
    Path("source").write_text("a b c\nd\n")
    command = f"comet.command={sys.executable} comet.py"
    arguments = "eval", *small, "data.source=source", "output_dir=run", "comet.model=m", command
    assert "COMET failed" in simulmask(*arguments).err
    assert Path("run/scores.json").exists()
    Path("comet.py").write_text(STAND_IN)
    assert simulmask(*arguments).status == 0
    Path("comet.py").unlink()
    assert simulmask(*arguments).status == simulmask("score", "run=run").status == 0
    assert json.loads(Path("run/scores.json").read_text())["COMET"] == 2


@pytest.mark.parametrize("size", [1, 7, 333])
def test_resamples_drawn_in_blocks_are_those_of_one_draw(size):
    values = np.random.default_rng(0).random(size)
    drawn = np.random.default_rng(12345).choice(size, (1000, size))  # as sacrebleu does
    assert Statistic.mean_of(values).resampled == pytest.approx(values[drawn].mean(1))
