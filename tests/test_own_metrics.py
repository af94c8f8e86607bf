"""Users' metrics, the rates by alignment, and `align`."""

import json
import sys
from pathlib import Path
from random import Random

import pytest
import sacrebleu
from transformers import AutoConfig, AutoModel

from simulmask import InputError, align, load_run, make_report, metric
from simulmask.alignment import SimAlign
from simulmask.scoring.instances import Instance
from tests.support.tokenizers import ENGLISH, FRENCH, load

MINE = """
from simulmask import Metric, metric

def length(output):
    return len(output.words)

@metric(higher_is_better=False)
def first(output):
    return output.delays[0]

def over(output, limit):
    return len(output.words) > limit

class Longest(Metric):
    def corpus(self, outputs):
        return max(map(length, outputs))

def broken(output):
    return 1 / 0
"""


def logged(folder, predictions, delay=1, sources=ENGLISH, references=FRENCH):
    Path(folder).mkdir(parents=True)
    rows = enumerate(zip(sources, references, predictions, strict=False))
    lines = (
        Instance(
            n, source, len(source.split()), reference, text, [delay] * len(text.split())
        ).to_json()
        for n, (source, reference, text) in rows
    )
    Path(folder, "instances.log").write_text("\n".join(lines))
    return folder


def shortened(words):
    return [" ".join(line.split()[:words]) for line in FRENCH]


@pytest.fixture
def mine(simulmask):
    Path("mine.py").write_text(MINE)
    yield
    sys.modules.pop("mine", None)


def test_a_corpus_metric_is_resampled_as_the_built_in_ones_are(tmp_path):
    @metric(level="corpus", name="again")
    def chrf(outputs):
        texts = [one.prediction[:12] for one in outputs], [[one.reference[:12] for one in outputs]]
        return sacrebleu.corpus_chrf(*texts).score

    references = [line[:12] for line in FRENCH[:5]]
    one, other = (
        load_run(
            logged(tmp_path / str(n), [line[:n] for line in references], references=references),
            metrics=[chrf],
        )
        for n in (6, 7)
    )
    assert one.scores["again"] == pytest.approx(one.scores["chrF"])
    assert one.scores.intervals["again"] == pytest.approx(one.scores.intervals["chrF"])
    assert one.p_values(other)["again"] == one.p_values(other)["chrF"]


def test_they_reach_the_scores_and_outlast_their_code(simulmask, mine):
    logged("runs/short", shortened(2), delay=1), logged("runs/long", shortened(3), delay=2)
    named = "metrics=[mine.length,mine.first,mine.Longest,{_target_:mine.over,limit:2}]"
    assert simulmask("score", "run=runs/short", named).status == 0
    shown = simulmask("score", "run=runs/long", named, "baseline=runs/short").out
    assert [line.split()[1:] for line in shown.splitlines() if "length  " in line][-1] == [
        "+1.00",
        "p",
        "=",
        "0.001",
    ]
    Path("mine.py").unlink()
    assert simulmask("score", "run=runs/long").status == 0
    scores = json.loads(Path("runs/long/scores.json").read_text())
    assert [scores[name] for name in ("length", "first", "Longest", "over")] == [3, 2, 3, 1]
    assert scores["intervals"]["first"] == [2, 2]
    assert [scores["higher_is_better"][name] for name in ("first", "length", "LAAL")] == [
        False,
        True,
        False,
    ]
    assert "length" in Path("runs/long/sentences.tsv").read_text()
    for quality, front in [("length", {"short", "long"}), ("first", {"short"})]:
        rows = make_report("runs", quality=quality).table
        assert {row["system"] for row in rows if row["Pareto"]} == front
    assert simulmask("report", "runs=runs", "latency=first", "quality=Longest").status == 0


def test_a_stored_metric_does_not_outlast_the_outputs(tmp_path):
    run = logged(tmp_path / "a", shortened(2))
    assert load_run(run, metrics=lambda output: 1, save=True).scores["lambda"] == 1
    Path(logged(tmp_path / "b", shortened(2), delay=2), "instances.log").replace(
        run / "instances.log"
    )
    assert "lambda" not in load_run(run).scores


def test_eval_measures_a_finished_run_again_and_tells_wandb(simulmask, small, mine, monkeypatch):
    told = []
    monkeypatch.setattr(
        "simulmask.evaluation.run.log_evaluation", lambda _, run, *a, **k: told.append(run)
    )
    command = "eval", *small, "data.limit=2", "output_dir=run"
    assert simulmask(*command).status == 0
    assert "Already finished" in simulmask(*command, "metrics=[mine.first]").out
    assert told[-1].scores.metrics["first"] == 3


def test_a_metric_that_raises_shows_its_traceback_and_loses_no_score(simulmask, mine):
    logged("run", FRENCH)
    failed = simulmask("score", "run=run", "metrics=[mine.broken]")
    assert (failed.status, 'mine.py", line' in failed.err) == (2, True)
    assert json.loads(Path("run/scores.json").read_text())["BLEU"] == pytest.approx(100)
    assert "No module named 'yours'" in simulmask("score", "run=run", "metrics=[yours.f]").err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (metric(len, name="bleu"), "already called"),
        (metric(len, name="intervals"), "already called"),
        (metric(len, name="=1+1"), "cannot be a metric's name"),
        (lambda output: "good", "must give a number"),
        ("BLEU", "a Metric or a function"),
    ],
)
def test_bad_metrics(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        load_run(logged(tmp_path / "run", FRENCH), metrics=[given])


def test_the_two_rates_by_a_worked_example(simulmask):
    """Of five words, `y` and `q` have no link; `x` and `p` lean on a word that was not yet read."""
    logged("run", ["x y z", "", "p q"], delay=2, sources=["a b c", "d", "e f g"])
    Path("links").write_text("0-0 2-0 1-2\r\n\r\n2-0\r\n\r\n")
    assert simulmask("score", "run=run", "alignment=links").status == 0
    run = load_run("run")
    assert run.scores["hallucination_rate"] == run.scores["anticipation_rate"] == 40
    assert run.table[2]["anticipation_rate"] == 50
    for text, message in [
        ("0-0\n", "1 lines for 3"),
        ("0-3\n\n\n", "line 1: link 0-3 lies outside"),
    ]:
        Path("links").write_text(text)
        assert message in simulmask("score", "run=run", "alignment=links").err


def cipher(count):
    """The target is the source in other letters, with its first two words exchanged."""
    random = Random(0)
    sources = [
        [f"s{n}" for n in random.sample(range(30), random.randint(3, 7))] for _ in range(count)
    ]
    targets = [[f"t{word[1:]}" for word in (one[1], one[0], *one[2:])] for one in sources]
    return [list(map(" ".join, side)) for side in (sources, targets)]


def test_align_finds_a_known_alignment_and_training_takes_it(simulmask, llama_folder):
    sources, targets = cipher(300)
    targets[1] = ""
    (
        Path("a.en").write_text("\n".join(sources)),
        Path("a.fr").write_text(".\n".join(targets).replace("\n.\n", "\n\n")),
    )
    data = "data.source=a.en", "data.reference=a.fr", "data.accept=few_pairs"
    assert simulmask("align", *data, "output=a.align").status == 0
    lines = Path("a.align").read_text().splitlines()
    assert (len(lines), lines[1]) == (300, "")
    assert sum({"0-1", "1-0", "2-2"} <= set(line.split()) for line in lines) > 280
    assert "exists" in simulmask("align", *data, "output=a.align").err
    train = (
        "train",
        f"model.name={llama_folder}",
        "target_lang=fr",
        "train.max_steps=1",
        "output_dir=ck",
    )
    assert simulmask(*train, *data, "schedule=alignment", "data.alignment=a.align").status == 0

    logged("run", targets[2:100], delay=1, sources=sources[2:], references=targets[2:])
    assert simulmask("align", "run=run", "output=run.align", data[-1]).status == 0
    assert simulmask("score", "run=run", "alignment=run.align").status == 0
    words = sum(len(line.split()) for line in targets[2:100])
    assert load_run("run").scores["anticipation_rate"] == pytest.approx(
        100 * (1 - 98 / words), abs=5
    )


@pytest.mark.slow
def test_simalign_links_equal_words_and_counts_characters(tmp_path):
    tokenizer = load("xlm-roberta")
    sizes = {
        "hidden_size": 32,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "intermediate_size": 4,
    }
    model = AutoModel.from_config(
        AutoConfig.for_model("xlm-roberta", vocab_size=len(tokenizer), **sizes)
    )
    model.embeddings.position_embeddings.weight.data.zero_()
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    aligner = SimAlign(str(tmp_path), layer=0)
    assert align(["the red house"], ["house the red"], aligner=aligner) == ["0-1 1-2 2-0"]
    assert align(["大 家"], ["家大"], aligner=aligner, source_lang="zh", target_lang="zh") != [""]
    with pytest.raises(InputError, match="set target_lang"):
        align(["house"], ["这是一所房子"], aligner=aligner)
