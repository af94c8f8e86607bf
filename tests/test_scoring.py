"""Metrics against worked examples, SimulEval, OmniSTEval and sacrebleu."""

import json
import random
import subprocess
import sys

import pytest
import sacrebleu
from omnisteval import scoring as omnisteval
from omnisteval.data import Instance as OmniInstance
from simuleval.evaluator.instance import LogInstance, TextInputInstance
from simuleval.evaluator.scorers.latency_scorer import LATENCY_SCORERS_DICT

from simulmask import InputError
from simulmask.runs.folder import RunFolder
from simulmask.runs.writer import RunWriter
from simulmask.scoring.instances import Instance
from simulmask.scoring.latency import LATENCY_METRICS, Timeline
from simulmask.scoring.scores import score
from simulmask.text.languages import Language
from tests.support.tokenizers import FRENCH

FR, ZH = Language.from_code("fr"), Language.from_code("zh")


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (Timeline([3, 4, 5, 6, 6, 6, 6], 6, 5), [2.7, 3.214, 3.143, 1.2, 3.306, 3.143]),
        (Timeline([1, 1, 2, 2, 3, 3, 4, 4], 4, 2), [-3.714, 0.786, 0.75, 2.5, 1, 3]),
    ],
)
def test_worked_examples(trace, expected):
    values = [metric(trace) for metric in LATENCY_METRICS.values()]
    assert values == pytest.approx(expected, abs=5e-4)


def random_instances(seed, count=30):
    chance = random.Random(seed)
    words = " ".join(FRENCH).split()
    instances = []
    for index in range(count):
        length = chance.randint(1, 15)
        delays = sorted(chance.randint(1, length) for _ in range(chance.randint(0, 20)))
        reference = chance.choices(words, k=chance.randint(1, 20))
        prediction = (reference + chance.choices(words, k=20))[: len(delays)]
        instances.append(
            Instance(index, "x", length, " ".join(reference), " ".join(prediction), delays)
        )
    return instances


class TextLogInstance(LogInstance):
    """SimulEval computes text ATD only for what looks like a live text instance."""

    @property
    def __class__(self):
        return TextInputInstance


@pytest.mark.parametrize(("language", "unit"), [(FR, "word"), (ZH, "char")])
@pytest.mark.parametrize("seed", range(10))
def test_random_traces_agree_with_simuleval_and_omnisteval(seed, language, unit):
    instances = random_instances(seed)
    ours = score(instances, language).metrics
    logged = {one.index: TextLogInstance(one.to_json(), unit) for one in instances}
    for name in ("AL", "LAAL", "AP", "DAL", "ATD"):
        assert ours[name] == pytest.approx(LATENCY_SCORERS_DICT[name]()(logged))
    theirs = [
        OmniInstance(one.prediction, one.reference, unit, one.index, one.source_length, one.delays)
        for one in instances
    ]
    for name in ("AL", "LAAL", "YAAL", "AP", "DAL"):
        assert ours[name] == pytest.approx(getattr(omnisteval, f"{name}Scorer")()(theirs))


def test_quality_is_sacrebleus():
    instances = random_instances(0)
    texts = [one.prediction for one in instances], [[one.reference for one in instances]]
    ours = score(instances, FR).metrics
    assert ours["BLEU"] == sacrebleu.corpus_bleu(*texts).score > 0
    assert ours["chrF"] == sacrebleu.corpus_chrf(*texts).score
    assert ours["chrF++"] == sacrebleu.corpus_chrf(*texts, word_order=2).score


@pytest.mark.parametrize(("code", "name"), [("zh-CN", "tok:zh"), ("ja", "tok:ja-mecab")])
def test_bleu_takes_the_languages_tokeniser(code, name):
    instances = [Instance(0, "x", 3, "猫が好きです。", "猫が好きです。", [3] * 7)]
    scores = score(instances, Language.from_code(code))
    assert name in scores.signatures["BLEU"]
    assert scores.metrics["BLEU"] == pytest.approx(100)


def test_all_outputs_empty():
    scores = score([Instance(0, "a", 1, "b", ""), Instance(1, "", 0, "", "")], FR).to_dict()
    assert (scores["BLEU"], scores["AL"], scores["empty_outputs"]) == (0, None, 2)
    assert scores["null_reasons"]["AL"] == "every output is empty"
    assert scores["left_out"]["AL"] == 2


def test_without_references_latency_takes_the_outputs_length():
    scores = score([Instance(0, "a b", 2, None, "c d", [2, 2])], FR).to_dict()
    assert (scores["BLEU"], scores["AL"], scores["AP"], scores["YAAL"]) == (None, 2, 1, None)


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path)
    writer = RunWriter(folder)
    writer.start({"target_lang": "fr", "sentences": 30})
    writer.append(random_instances(1))
    return folder


def run_module(module, *arguments):
    command = [sys.executable, "-c", f"from {module}.cli import main; main()", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_simuleval_scores_our_folder(folder):
    ours = folder.score().scores.to_dict()
    names = ["AL", "LAAL", "AP", "DAL"]
    output = run_module(
        "simuleval", "--score-only", "--output", folder.path, "--latency-metrics", *names
    )
    header, values = (line.split() for line in output.splitlines()[-2:])
    assert header == ["BLEU", *names]
    assert list(map(float, values[-5:])) == pytest.approx([ours[name] for name in header], abs=1e-3)
    assert folder.score().scores.to_dict() == ours


def test_omnisteval_scores_our_folder(folder):
    ours = folder.score().scores.metrics
    out, references = folder.path / "omnisteval", folder.path / "references"
    references.write_text("\n".join(one.reference for one in random_instances(1)), encoding="utf-8")
    log = folder.path / "instances.log"
    run_module(
        "omnisteval", "shortform", "--word_level", "--hypothesis_file", log,
        "--ref_sentences_file", references, "--output_folder", out,
    )  # fmt: skip
    rows = (line.split("\t") for line in (out / "scores.tsv").read_text().splitlines())
    theirs = {name.removesuffix(" (CU)"): value for name, value in rows}
    for name in ("BLEU", "chrF", "AL", "LAAL", "YAAL", "AP", "DAL"):
        assert float(theirs[name]) == pytest.approx(ours[name], abs=1e-3)


def test_a_resaved_log_scores_the_same(folder):
    expected = folder.score().scores
    log = folder.path / "instances.log"
    lines = [
        json.dumps(json.loads(line), ensure_ascii=False) for line in log.read_text().splitlines()
    ]
    log.write_bytes("\r\n\r\n".join(reversed(lines)).encode("utf-8-sig"))
    assert folder.score().scores == expected


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "line 30: it is not whole JSON"),
        (lambda text: text.replace('"delays"', '"lags"'), "line 1: 'delays' is missing"),
        (lambda text: text.replace('"delays": [', '"delays": ["1", '), "'delays' is not valid"),
        (lambda text: text + text, "line 31: index 0 appears twice"),
        (lambda text: text.split("\n", 1)[1], "29 of 30 sentences"),
        (lambda text: "", "is empty"),
    ],
)
def test_damaged_logs_are_refused(folder, damage, message):
    log = folder.path / "instances.log"
    log.write_text(damage(log.read_text()))
    with pytest.raises(InputError, match=message):
        folder.score()


def test_a_newer_format_is_refused(folder):
    (folder.path / "run.yaml").write_text("format_version: 99")
    with pytest.raises(InputError, match="newer simulmask"):
        folder.score()


def test_a_foreign_character_log_needs_its_language(tmp_path):
    record = {
        "index": 0,
        "source_length": 2,
        "reference": "你好",
        "prediction": "你好 ",
        "delays": [1, 2],
    }
    (tmp_path / "instances.log").write_text(json.dumps(record))
    with pytest.raises(InputError, match="set target_lang"):
        RunFolder(tmp_path).score()
    assert RunFolder(tmp_path).score("zh").scores.metrics["AL"] == 1
