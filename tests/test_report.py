"""simulmask report, on logs whose right answers are known."""

import csv
import json
import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from matplotlib.figure import Figure
from matplotlib.text import Text

from simulmask import make_report
from simulmask.report import figures, lettering
from simulmask.report.comparison import Comparison
from simulmask.report.tables import Table
from simulmask.warning import Doubt

WORDS = "un deux trois quatre cinq six sept huit neuf dix".split()  # noqa: SIM905
HOSTILE = "</script><script>alert(1)</script>"


def write_log(folder, k, right, source="a b c d e f g h i j", sentences=5, **own):
    """Wait-k with an LAAL of k, and the first `right` words right."""
    line = {
        "source": source,
        "source_length": 10,
        "reference": " ".join(WORDS),
        "prediction": " ".join(WORDS[:right] + ["x"] * (10 - right)),
        "delays": [min(k + word, 10) for word in range(10)],
        "elapsed": [0] * 10,
        **own,
    }
    Path(folder).mkdir(parents=True)
    lines = (json.dumps({"index": index, **line}) for index in range(sentences))
    Path(folder, "instances.log").write_text("\n".join(lines))


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_other_systems_logs_give_curves_a_front_and_matched_quality(simulmask):
    for folder, k, right in [("a/k1", 1, 5), ("a/k5", 5, 10), ("b_k2", 2, 7), ("b_k4", 4, 6)]:
        write_log(f"runs/{folder}", k, right)
    assert simulmask("report", "runs=runs", "at=[1,3,6]", "baseline=runs/a/k1").status == 0
    scores = rows("runs/report/scores.csv")
    assert [
        (row["system"], row["setting"], float(row["LAAL"]), row["Pareto"]) for row in scores
    ] == [
        *(("a", "k1", 1, "yes"), ("a", "k5", 5, "yes"), ("b", "k2", 2, "yes"), ("b", "k4", 4, ""))
    ]
    assert [bool(row["p"]) for row in scores] == [False, True, True, True]
    bleu = [float(row["BLEU"]) for row in scores]
    a, b = rows("runs/report/matched.csv")
    assert [float(a["LAAL 1"]), float(a["LAAL 3"])] == pytest.approx([bleu[0], (bleu[0] + 100) / 2])
    assert (b["LAAL 1"], b["LAAL 6"], float(b["LAAL 3"])) == (
        "",
        "",
        pytest.approx(sum(bleu[2:]) / 2),
    )
    a, b = (list(row.values())[1:] for row in rows("runs/report/within.csv"))
    assert list(map(float, a)) == [bleu[0], bleu[0], bleu[1]]
    assert (b[0], *map(float, b[1:])) == ("", bleu[2], bleu[2])  # its slower run is worse
    assert [(row["setting"], float(row["from LAAL"])) for row in rows("runs/report/best.csv")] == [
        *(("k1", 1), ("k2", 2), ("k5", 5))
    ]
    assert "| LAAL (words) |" in Path("runs/report/scores.md").read_text(encoding="utf-8")
    assert Path("runs/report/quality.pdf").read_bytes().startswith(b"%PDF")
    assert Path("runs/report/quality.png").read_bytes().startswith(b"\x89PNG")
    assert [path.name for path in Path("runs/b_k2").iterdir()] == ["instances.log"]
    page = Path("runs/report.html").read_text(encoding="utf-8")
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", page)


@pytest.mark.slow
def test_our_sweeps_are_named_by_what_tells_them_apart(simulmask, small):
    sweep = "eval", "-m", *small, "data.limit=2", "output_dir=runs"
    simulmask(*sweep, "policy.k=1,3", "cache=keep,recompute")
    simulmask(*sweep, "policy=confidence", "policy.threshold=0,1", "policy.max_lag=4")
    assert simulmask("report", "runs=runs", "quality=chrf").status == 0
    assert {(row["system"], row["setting"]) for row in rows("runs/report/cost.csv")} == {
        *((f"WaitK, cache={cache}", f"k={k}") for cache in ("keep", "recompute") for k in (1, 3)),
        *(("Confidence, cache=recompute", f"threshold={value}") for value in (0, 1)),
    }
    assert Path("runs/report/quality_and_cost.pdf").exists()


def test_other_test_sets_stand_apart_and_a_broken_run_is_named(simulmask):
    write_log("runs/a", 1, 5)
    write_log("runs/b", 1, 5, reference="autre chose")
    write_log("runs/c", 1, 5)
    Path("runs/c/instances.log").write_text("{")
    assert "Left out: runs/c/instances.log" in simulmask("report", "runs=runs").err
    assert [len(rows(f"runs/report/scores-{number}.csv")) for number in (1, 2)] == [1, 1]
    assert "Left out" in Path("runs/report.html").read_text(encoding="utf-8")
    assert "no run has 'BLUE'" in simulmask("report", "runs=runs", "quality=BLUE").err


def names(*runs, **settings):
    return [(row["system"], row["setting"]) for row in make_report(*runs, **settings).table]


def drawn(report):
    """The first section's figure, laid out."""
    comparison = report._sections[0]["comparison"]
    with figures._style(comparison) as undrawable:
        (figure := figures.whole_figure(comparison, 1, undrawable)).draw_without_rendering()
    return figure


@pytest.mark.usefixtures("simulmask")
def test_runs_join_only_on_evidence_or_when_asked():
    apart = "gpt4", "llama3", "llama4", "mistral-7", "seed=1", "seed=2", "speak3"
    joined = ("a", "wait-3"), ("a", "wait-5"), ("b", "320ms"), ("b", "640ms"), ("c", "k=2")
    for k, folder in enumerate([*apart, *map("_".join, joined)], start=1):
        write_log(f"runs/{folder}", k, 5)
    assert names("runs") == [*joined, *((name, "") for name in apart)]
    assert [one for one in names("runs", join="llama*") if one[0].startswith("llama")] == [
        *(("llama", "llama3"), ("llama", "llama4"))
    ]
    with pytest.raises(ValueError, match="join=qwen"):
        make_report("runs", join="qwen*")
    assert names("runs/llama3") == [("llama3", "")]
    shutil.copy("runs/gpt4/instances.log", "theirs.jsonl")
    assert names(["theirs.jsonl", "runs/gpt4"]) == [("runs/gpt4", ""), ("theirs", "")]


def test_each_log_keeps_its_own_language(simulmask):
    write_log("runs/french", 3, 7, reference="un deux trois quatre-cinq six sept 8.9 l'été dix")
    chinese = {"reference": "今天的天气真的很好啊", "prediction": "今天的天气真的不好啊"}
    write_log("runs/chinese", 2, 0, **chinese)
    japanese = {"reference": "今日はとても良い天気", "prediction": "今日はとても悪い天気"}
    write_log("runs/japanese", 2, 0, **japanese)
    alone = [
        make_report(f"runs/{name}", "out", target_lang=code).table[0]
        for name, code in {"chinese": "zh", "french": None, "japanese": "ja"}.items()
    ]
    assert make_report("runs", target_lang=["zh", "ja"]).table == alone
    message = simulmask("report", "runs=runs", "target_lang=zh").err
    assert "target_lang is not applied to runs/french" in message


def test_a_log_that_stops_or_mostly_failed_is_marked_and_not_compared(simulmask):
    write_log("runs/whole", 3, 5)
    write_log("runs/half", 1, 10, sentences=3)
    write_log("runs/failed", 1, 10, error="out of memory")
    write_log("runs/silent", 1, 10, prediction="", delays=[])
    write_log("runs/unscored", 4, 6)
    Path("runs/unscored/config.yaml").write_text("source_type: text")
    assert "Not compared: runs/half: stops after 3 of 5" in simulmask("report", "runs=runs").err
    table = rows("runs/report/scores-1.csv") + rows("runs/report/scores-2.csv")
    assert [(row["system"], bool(row["p"]), row["Pareto"], row["note"]) for row in table] == [
        ("unscored", False, "yes", "may be unfinished: SimulEval wrote no scores"),
        ("whole", True, "yes", ""),
        ("failed", False, "", "5 of 5 failed"),
        ("silent", False, "", "5 of 5 outputs are empty"),
        ("half", False, "", "stops after 3 of 5 sentences"),
    ]
    assert not Path("runs/report/quality-2.pdf").exists()
    assert "baseline cannot be" in simulmask("report", "runs=runs", "baseline=runs/failed").err


@pytest.fixture
def ours(simulmask, small):
    """Copies one run, with changes to its record."""
    assert simulmask("eval", *small, "data.limit=2", "output_dir=first").status == 0

    def copy(folder, settings=(), model=None, **changes):
        path = shutil.copytree("first", Path(folder)) / "run.yaml"
        record = yaml.safe_load(path.read_text()) | changes
        record["settings"].update(settings)
        record["config"]["model"]["name"] = model or "tiny"
        path.write_text(yaml.safe_dump(record, sort_keys=False))
        return path

    return copy


def test_a_policys_setting_is_named_only_where_its_own_runs_differ_in_it(ours):
    for folder, policy, least, most in [
        *(("a", "Tuned", 1, 3), ("b", "Tuned", 2, 4), ("c", "Fixed", 1, 3))
    ]:
        own = {"policy._target_": policy, "policy.min_lag": least, "policy.max_lag": most}
        ours(f"runs/{folder}", own)
    assert {system for system, _ in names("runs")} == {
        *("Tuned, max_lag=3", "Tuned, max_lag=4", "Fixed")
    }


def test_our_runs_are_kept_apart_and_named_in_words(ours):
    ours("paces/slow", {"policy.k": 1}, source_rate=100)
    ours("paces/fast", {"policy.k": 2}, source_rate=200)
    report = make_report("paces", latency="LAAL_ms")
    fast, slow = (section["heading"] for section in report._sections)
    assert fast.data.endswith("en to fr, 2 sentences, 200 words a minute")
    assert (fast.runs, fast.apart) == ("1 run of tiny.", "")
    assert slow.apart.endswith("pace is 100 words a minute, not 200 words a minute.")
    assert names("paces") == [
        *(("WaitK, 100 words a minute", "k=1"), ("WaitK, 200 words a minute", "k=2"))
    ]
    assert names("paces/slow") == [("tiny, WaitK", "k=1")]

    for folder in ("old/k", "new/k"):
        ours(f"twice/{folder}")
    assert names("twice") == [("WaitK (new)", "k=3"), ("WaitK (old)", "k=3")]
    ours("models/1", {"model": "abcdef"}, "x/ck")
    ours("models/2", {"model": "123456"}, "y/ck")
    ours("models/3", {"model": "fedcba"}, "z")
    ours("models/4", {"model": "654321", "tail": 2}, "z")
    assert [system for system, _ in names("models")] == [
        *("x/ck, WaitK", "y/ck, WaitK", "z as of 3, WaitK", "z as of 4, WaitK, tail=2")
    ]


def test_a_damaged_file_leaves_out_its_run_alone(simulmask, ours):
    whole = ours("runs/whole").read_text()
    damage = ["", "- a", "a: [", whole[:60], whole[: whole.index("\nconfig:")], "\0\0"]
    damage += [whole.replace("format_version: 1", "format_version: x")]
    for number, text in enumerate(damage):
        ours(f"runs/yaml{number}").write_text(text)
    for number, text in enumerate(["{", "[]", "{}"]):
        folder = ours(f"runs/comet{number}").parent
        (folder / "comet.json").write_text(text)
        listed = json.loads((path := folder / ".simulmask/run.json").read_text())
        path.write_text(json.dumps(listed | {"files": [*listed["files"], "comet.json"]}))
    result = simulmask("report", "runs=runs")
    assert "1 run(s)" in result.out
    assert len(re.findall(r"Left out: runs/\w+/(run.yaml|comet.json)", result.err)) == 10


@pytest.mark.usefixtures("simulmask")
def test_a_legend_of_long_names_is_whole_and_labels_do_not_collide():
    for number in range(30):
        write_log(f"many/{number}{' a rather long name of a System' * (1 + number % 3)}", 2, 5)
    figure = drawn(make_report("many"))
    legend, axes = figure.legends[0].get_window_extent(), figure.axes[0].bbox
    assert all(figure.bbox.contains(*corner) for corner in legend.corners())
    assert not legend.overlaps(axes)
    assert axes.height > 2.5 * figure.dpi

    for system, k, right in [*((name, 3, 7) for name in "abc"), ("a", 1, 5), ("a", 9, 9)]:
        write_log(f"close/{system}_wait-{k}", k, right)
    boxes = list(map(Text.get_window_extent, drawn(make_report("close")).axes[0].texts))
    assert len(boxes) == 5
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize("seed", range(4))
def test_a_label_is_nearest_to_its_own_point_or_has_a_line_to_it(seed):
    random = np.random.default_rng(seed)
    places = np.repeat(random.uniform(0.2, 0.8, (4, 2)), 2, 0) + random.normal(0, 0.015, (8, 2))
    axes = Figure((4.3, 3.3)).subplots()
    lettering.place_labels(
        axes, [lettering.Label(f"k={k}", tuple(places[k]), "k") for k in range(8)]
    )
    assert len(axes.texts) == 8
    points = axes.transData.transform(places)
    for own, text in enumerate(axes.texts):
        box = Text.get_window_extent(text)
        gaps = np.hypot(*(points - points.clip(box.min, box.max)).T)
        assert gaps.argmin() == own or (text.arrow_patch and gaps.min() > 10)


@pytest.mark.parametrize(
    ("lags", "expected"),
    [
        ([2], [2]),
        ([2, 2], [2]),
        ([1, 3], [1, 2, 3]),
        ([2.2], [3]),
        ([1.4, 3.2], [2, 3, 4]),
        ([2.21, 2.39], [2.4]),
    ],
)
def test_the_round_lags_reach_from_the_quickest_run_to_the_slowest(lags, expected, monkeypatch):
    scores = SimpleNamespace(higher_is_better={"LAAL": False})
    points = [SimpleNamespace(lag=lag, run=SimpleNamespace(scores=scores)) for lag in lags]
    monkeypatch.setattr(Comparison, "x", lambda _, point: point.lag)
    vars(comparison := Comparison([], "BLEU", "LAAL")).update(plotted=points, source_unit="words")
    assert comparison.round_latencies()[-len(expected) :] == expected


def test_lag_on_a_source_without_spaces_is_in_characters(tmp_path):
    write_log(tmp_path / "a", 2, 5, source="今天的天气真的很好啊")
    (section,) = make_report(tmp_path)._sections
    assert section["comparison"].latency_label == "LAAL (source characters)"


def test_a_runs_own_language_decides_the_direction_of_its_text(ours):
    ours("runs/a", target_lang="fa")  # though it writes Latin letters
    data = make_report("runs", accept=list(Doubt))._sections[0]["browser"]
    assert data["sentences"][0][-2:] == ["ltr", "rtl"]
    assert data["runs"][0]["outputs"][0][-1] == "rtl"


@pytest.mark.usefixtures("simulmask")
@pytest.mark.filterwarnings("error:Glyph", "ignore:no installed font")
def test_a_name_in_any_script_is_drawn_or_numbered(monkeypatch):
    write_log("runs/基线系统", 2, 5)
    report = make_report("runs")
    has_font = not lettering.fonts_for(["基线系统"])[1]
    assert drawn(report).legends[0].texts[0].get_text() == ("system 1", "基线系统")[has_font]
    monkeypatch.setattr(lettering.font_manager, "findSystemFonts", list)
    with pytest.warns(UserWarning, match="no installed font has"):
        assert drawn(make_report("runs")).legends[0].texts[0].get_text() == "system 1"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_the_latex_tables_compile(simulmask):
    for k, name in enumerate(["[a]&b_%#$ {é}~^\\<|>", "*x_k1", "*x_k5"], start=1):
        write_log(f"runs/{name}", k, 4 + k)
    simulmask("report", "runs=runs")
    tables = [rf"\input{{{path}}}" for path in Path("runs/report").glob("*.tex")]
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text("\n\n".join([start, *tables, r"\end{document}"]))
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, input=b""
    )
    assert (len(tables), done.returncode) == (5, 0), done.stdout


def test_text_stays_text_on_the_page(simulmask):
    write_log("runs/=1+1 <script>$\\oops$_", 1, 5, source=HOSTILE)
    assert simulmask("report", "runs=runs", f"title={HOSTILE}").status == 0
    page = Path("runs/report.html").read_text(encoding="utf-8")
    assert page.count("<script") == page.count("</script") == 2
    data = json.loads(re.search('application/json">(.*?)</script', page)[1])
    assert data["sentences"][0][0] == HOSTILE
    assert rows("runs/report/scores.csv")[0]["system"].startswith("'=1+1")


def test_text_stays_text_in_tables():
    table = Table(["name", "x"], [["=1+1", -1.0], ["<b>|a_b \\x & 5%", None]])
    assert table.csv().splitlines()[1] == "'=1+1,-1.0"
    assert table.markdown().splitlines()[3] == r"| \<b\>\|a\_b \\x \& 5% |  |"
    assert table.latex().splitlines()[5] == (
        r"\textless{}b\textgreater{}\textbar{}a\_b \textbackslash{}x \& 5\% &  \\"
    )
