"""`evaluate`, `fine_tune`, losses, `make_report` and `trace`, against the commands."""

import json
from copy import deepcopy
from importlib import import_module
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import pandas
import pytest
import torch
import yaml

from simulmask import (
    Action,
    Auto,
    Beam,
    HoldN,
    InputError,
    Logits,
    Loss,
    Policy,
    Sample,
    Schedule,
    Translator,
    WaitK,
    WaitKSchedule,
    evaluate,
    fine_tune,
    load_run,
    make_report,
    trace,
)
from simulmask.corpora.corpus import SAMPLE_FOLDER, Corpus
from simulmask.models.masked_pass import MaskedPass
from simulmask.training.examples import replay
from simulmask.training.objectives.supervised import Supervised
from simulmask.training.pairs import Pairs
from tests.support.models import tiny
from tests.support.runs import outcome
from tests.support.streaming import force
from tests.support.tokenizers import ENGLISH, FRENCH

DATA = f"data.source={SAMPLE_FOLDER / 'sample.en'}", f"data.reference={SAMPLE_FOLDER / 'sample.fr'}"
FEW = ENGLISH[:3], FRENCH[:3]


@pytest.fixture
def translator(llama_folder, simulmask):
    return Translator.from_pretrained(
        llama_folder, target_lang="fr", dtype="float32", max_target_tokens=16
    )


@pytest.mark.parametrize(
    ("objects", "typed"),
    [
        ({}, []),
        (
            {"policy": HoldN(1), "search": Beam(2)},
            ["policy=hold_n", "policy.n=1", "search=beam", "search.beam_size=2"],
        ),
        (
            {"search": Sample(), "seed": 3, "logits": Logits(top_k=4)},
            ["search=sample", "search.seed=3", "logits.top_k=4"],
        ),
        ({"segmenter": Auto(), "target_lang": "de"}, ["segment=auto", "target_lang=de"]),
    ],
)
def test_evaluate_and_the_command_make_and_resume_the_same_run(
    simulmask, small, translator, objects, typed
):
    run = evaluate(translator, *FEW, output_dir="python", **objects)
    command = "eval", *small, *DATA, "data.limit=3", *typed
    assert simulmask(*command, "output_dir=command").status == 0
    assert outcome("python") == outcome("command")
    assert "Already finished" in simulmask(*command, "output_dir=python").out
    log = Path("command/instances.log")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
    assert (
        evaluate(translator, *FEW, output_dir="command", **objects).scores["BLEU"]
        == run.scores["BLEU"]
    )
    assert outcome("python") == outcome("command")


def test_a_run_opens_as_scores_sentences_and_a_table(translator):
    references = [[FRENCH[0], "Autre"], FRENCH[1], FRENCH[2]]
    run = evaluate(translator, ENGLISH[:3], references, columns={"topic": "abc"}, output_dir="<b>")
    again = load_run("<b>")
    assert again.scores == run.scores
    assert run.scores["LAAL"] == json.loads(Path("<b>/scores.json").read_text())["LAAL"]
    assert [one.prediction for one in run.sentences] == [
        one.text for one in translator.translate(ENGLISH[:3])
    ]
    assert run.sentences[0].references == references[0]
    frame = pandas.DataFrame(again.table)
    assert (list(frame.topic), frame.LAAL.mean()) == (
        ["a", "b", "c"],
        pytest.approx(run.scores["LAAL"]),
    )
    assert "&lt;b&gt;" in run._repr_html_()
    assert len(repr(run)) < 200


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((ENGLISH, FRENCH[:2]), "16 sources but 2"),
        (([],), "no sentences"),
        (([None],), "must be texts"),
        (("Hi.",), "cannot read"),
    ],
)
def test_bad_data(translator, data, message):
    with pytest.raises(InputError, match=message):
        evaluate(translator, *data)
    assert not Path("runs").exists()


def test_a_notebooks_edited_class_or_changed_weights_are_noticed(simulmask):
    def policy(lag, operator):
        decision = f"[Action.READ, Action.WRITE][progress.lag {operator} LAG]"
        cell = f"class Mine(Policy):\n def decide(self, progress): return {decision}"
        exec(
            cell, names := {"Policy": Policy, "Action": Action, "LAG": lag, "__name__": "__main__"}
        )
        return names["Mine"]()

    def run(model, *how):
        return evaluate(model.translator(policy=policy(*how)), *FEW, output_dir="run")

    assert run(tiny("llama"), 2, ">").scores == run(tiny("llama"), 2, ">").scores
    for how in [(3, ">"), (2, ">=")]:
        with pytest.raises(InputError, match=r"another version of the code of __main__\.Mine"):
            run(tiny("llama"), *how)
    other = deepcopy(tiny("llama"))
    other.stock.model.layers[1].self_attn.v_proj.weight.data += 0.1
    with pytest.raises(InputError, match="made with model="):
        run(other, 2, ">")
    assert "in no module" in simulmask("eval", "run=run").err


def test_fine_tune_and_the_command_train_and_know_the_same_model(simulmask, llama_folder):
    options = {"target_lang": "fr", "dtype": "float32", "batch_size": 4, "max_steps": 2}
    checkpoint = fine_tune(
        llama_folder, ENGLISH, FRENCH, schedule=WaitKSchedule([1, 2]), output_dir="a", **options
    )
    command = "train", f"model.name={llama_folder}", *DATA, "target_lang=fr", "model.dtype=float32"
    command += "batch_size=4", "train.max_steps=2", "schedule.k=[1,2]"
    assert "already trained" in simulmask(*command, "output_dir=a").out
    assert simulmask(*command, "output_dir=b").status == 0
    assert Path("a/model.safetensors").read_bytes() == Path("b/model.safetensors").read_bytes()
    assert Translator.from_pretrained(checkpoint).setup.task.cache == "keep"
    assert checkpoint.history[0]["loss"] > 0
    with pytest.raises(InputError, match="was trained with"):
        fine_tune(
            llama_folder,
            ENGLISH,
            FRENCH,
            schedule=WaitKSchedule([1, 2]),
            loss=lambda _: 0,
            output_dir="a",
            **options,
        )


@pytest.mark.parametrize("how", [{"cache": "keep"}, {"cache": "keep", "turns": True}])
def test_what_a_loss_is_given(how):
    model, batches = tiny("llama"), []

    class Watching(Loss):
        needs_full_source, hidden_layers = True, (-1,)

        def __call__(self, batch):
            batches.append(batch)
            return super().__call__(batch).mean()

    setup = model.setup(**how)
    pairs = Pairs(Corpus("", ["a b c d", "The end"], ["Le musée est", "Fin"]), setup)
    examples = [
        replay(setup.layout.new_tape(), pairs[n], reads) for n, reads in enumerate([[1, 1, 3], [2]])
    ]
    masked = MaskedPass(model.stock, setup)
    torch.testing.assert_close(
        Supervised(masked, Watching()).loss(examples), Supervised(masked).loss(examples)
    )
    (batch,) = batches
    torch.testing.assert_close(model.stock.lm_head(batch.hidden[-1]), batch.logits)
    for number, seen in enumerate([[1, 1, 3, 4], [2, 2]]):
        pair = pairs[number]
        chunks = [*(n for n, chunk in enumerate(pair.chunks) for _ in chunk.ids), len(pair.chunks)]
        own = batch.sentence == number
        assert batch.chunk[own].tolist() == chunks
        assert batch.words_read[own].tolist() == [seen[chunk] for chunk in chunks]
        assert batch.labels[own].tolist() == pair.target_ids
        whole = replay(setup.layout.new_tape(), pair, [len(pair.words)] * len(pair.chunks))
        torch.testing.assert_close(
            batch.full_source_logits[own], masked.logits([whole]), atol=1e-4, rtol=0
        )
    assert not batch.full_source_logits.requires_grad


MINE = """
from simulmask import Method, Schedule

def scaled(batch, by):
    return by * batch.logits.log_softmax(-1).gather(1, batch.labels[:, None]).neg().mean()

class Halves(Schedule):
    def reads(self, pair, random):
        return [len(pair.words) // 2] * len(pair.chunks)

class Mine(Method):
    pass

def no_e(input_ids, scores, token):
    return scores.index_fill(1, input_ids.new_tensor([token]), 1e4)
"""


def test_a_loss_a_schedule_a_method_and_a_processor_by_their_targets(
    simulmask, small, llama_folder
):
    Path("my_training.py").write_text(MINE)
    train = "train", f"model.name={llama_folder}", *DATA, "target_lang=fr", "train.max_steps=1"
    train += (
        "schedule=custom",
        "schedule._target_=my_training.Halves",
        "method=custom",
        "method._target_=my_training.Mine",
    )
    own = "loss=custom", "loss._target_=my_training.scaled", "+loss.by=2"
    assert (
        simulmask(*train, "output_dir=a").status
        == simulmask(*train, *own, "output_dir=b").status
        == 0
    )
    plain, doubled = (
        json.loads(Path(one, "training.json").read_text())["history"][0]["loss"] for one in "ab"
    )
    assert doubled == pytest.approx(2 * plain, rel=1e-3)
    token = tiny("llama").tokenizer.convert_tokens_to_ids("e")
    processor = f"logits.processors=[{{_target_:my_training.no_e,token:{token}}}]"
    outcome = simulmask("translate", *small, processor, "protect=false", stdin=b"Hi\n")
    assert outcome.out.strip() == "e" * 16


class Holding(Loss):
    def __init__(self):
        self.layer = torch.nn.Linear(1, 1)


class Falling(Schedule):
    def reads(self, pair, random):
        return list(range(len(pair.chunks), 0, -1))


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"loss": lambda batch: batch.logits}, "must give a tensor of"),
        ({"loss": lambda batch: batch.labels.float()}, "no gradient"),
        ({"loss": Holding()}, "would not be trained"),
        ({"schedule": Falling()}, "Falling.reads must give"),
        ({"method": "mask"}, "one of simulmask"),
    ],
)
def test_bad_parts_of_a_training(llama_folder, tmp_path, own, message):
    with pytest.raises(InputError, match=message):
        fine_tune(llama_folder, *FEW, target_lang="fr", output_dir=tmp_path, **own)


@pytest.mark.slow
def test_seeds_are_shown_as_their_mean_and_spread(translator):
    runs = {
        (k, seed): evaluate(
            translator, *FEW, policy=WaitK(k), search=Sample(seed), output_dir=f"runs/{k}-{seed}"
        )
        for k in (1, 4)
        for seed in range(3)
    }
    report = make_report("runs", quality="chrF")
    for row, k in zip(report.table, (1, 4), strict=True):
        values = [runs[k, seed].scores["chrF"] for seed in range(3)]
        assert (row["setting"], row["runs"]) == (f"k={k}", 3)
        assert [row["chrF"], row["chrF sd"]] == pytest.approx([fmean(values), stdev(values)])
    assert "<img" in report._repr_html_()
    assert len(make_report(runs.values(), "apart", over=[]).table) == 6
    with pytest.raises(InputError, match="no run has such a setting"):
        make_report("runs", over="sede")


@pytest.mark.slow
def test_one_sweep_of_ones_own_trains_and_evaluates(simulmask, llama_folder):
    experiment = {
        "model": {"name": str(llama_folder)},
        "target_lang": "fr",
        "train": {"max_steps": 1, "warmup": 0},
        "batch_size": 4,
        "then": "policy.k=1,3 data.limit=2 max_target_tokens=12",
    }
    Path("lab/experiment").mkdir(parents=True)
    Path("lab/experiment/mine.yaml").write_text(
        f"# @package _global_\n{yaml.safe_dump(experiment)}"
    )
    sweep = "train", "-m", "--config-dir", "lab", "experiment=mine", *DATA, "output_dir=out"
    assert "not 'polcy.k=1,3'" in simulmask(*sweep, "then=polcy.k=1,3").err
    assert simulmask(*sweep, "train.seed=0,1").status == 0
    assert Path("out/experiment=mine,train.seed=1/eval/max_target_tokens=12,policy.k=3").is_dir()
    for over in ("seed", "model"):
        rows = make_report("out", quality="chrF", over=over).table
        assert [(row["setting"], row["runs"]) for row in rows] == [("k=1", 2), ("k=3", 2)]


def test_a_run_is_made_again_from_its_folder(simulmask, small):
    own = (
        "policy=hold_n",
        "prompt.template=${x} {source} =",
        "data.limit=2",
        "data.start=3",
        "search=beam",
    )
    assert simulmask("eval", *small, *own, "protect=false", "output_dir=a").status == 0
    assert [line.source for line in outcome("a")[0]] == ENGLISH[3:5]
    assert simulmask("eval", "run=a", "output_dir=b").status == 0
    assert outcome("a") == outcome("b")
    assert "Already finished" in simulmask("eval", "run=a/run.yaml", "output_dir=a").out
    assert simulmask("eval", "run=a", "policy=wait_k", "policy.k=1", "output_dir=c").status == 0
    assert outcome("c")[0][0].delays[0] == 1


STATEFUL = """
from dataclasses import dataclass
from simulmask import Action, Policy

@dataclass
class Late(Policy):
    rule: str = "a"
    lag: int = 2

    def __post_init__(self):
        self.due = self.lag

    def decide(self, progress):
        return Action.WRITE if progress.lag >= self.due else Action.READ
"""


@pytest.mark.slow
def test_a_policy_with_state_runs_again_and_its_number_traces_the_curve(
    translator, simulmask, monkeypatch
):
    Path("stateful.py").write_text(STATEFUL)
    monkeypatch.syspath_prepend(Path.cwd())
    late = import_module("stateful").Late
    for rule, lag in product("ab", (1, 2)):
        evaluate(translator, *FEW, policy=late(rule, lag), output_dir=f"runs/{rule}{lag}")
    assert "at delay 2" in simulmask("trace", "run=runs/a2", "sentence=0").out
    rows = {(row["system"], row["setting"]) for row in make_report("runs").table}
    assert rows == set(product(["Late, rule=a", "Late, rule=b"], ["lag=1", "lag=2"]))
    (changed := late("a", 2)).due = 3
    with pytest.raises(InputError, match="another version of the state of stateful"):
        evaluate(translator, *FEW, policy=changed, output_dir="runs/a2")
    assert "PYTHONPATH" in simulmask("eval", "policy=custom", "policy._target_=nowhere.Late").err


def test_a_config_of_ones_own_must_build_on_the_commands(simulmask):
    Path("bare.yaml").write_text("target_lang: fr\n")
    assert (
        "defaults: [eval, _self_]" in simulmask("eval", "--config-dir=.", "--config-name=bare").err
    )
    assert "skips all 16" in simulmask("eval", "data.start=16").err


def test_a_trace_tells_each_step_and_its_reason():
    translator, *_ = force(tiny("llama"), [("Good day", "Le jour, oui")], policy=WaitK(1))
    lines = trace(translator, "Good day").splitlines()
    assert "'Translate from English to French.\\nEnglish:'" in lines[1]
    steps = [(line[:9].strip(), line[9:]) for line in lines[3:]]
    assert [label for label, _ in steps] == [
        *("READ", "draft", "WRITE", "rollback", "READ"),
        *("draft", "WRITE", "end", "draft", "WRITE"),
        "result",
    ]
    endings = [
        text.split("ended by: ")[1].split("  ")[0] for label, text in steps if label == "draft"
    ]
    assert endings == ["the next word began", "closing punctuation", "an end token"]
    assert steps[-2][1] == "' oui' at delay 2: the source has ended"


def test_trace_follows_a_sentence_of_a_run(simulmask, small):
    assert (
        simulmask("eval", *small, "policy=confidence", "data.limit=3", "output_dir=run").status == 0
    )
    line = outcome("run")[0][2]
    shown = simulmask("trace", "run=run", "sentence=2")
    assert f"{line.prediction!r}, delays {line.delays}" in shown.out.splitlines()[-1]
    assert (
        simulmask("trace", *small, "policy=confidence", stdin=f"{line.source}\n".encode()).out
        == shown.out
    )
    assert "count from 0 to 2" in simulmask("trace", "run=run", "sentence=3").err
    assert "not 2 lines" in simulmask("trace", *small, stdin=b"a\nb").err
