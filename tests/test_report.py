"""simulmask report, on logs whose right answers are known."""

import csv
import json
import re
from pathlib import Path

import pytest

from simulmask.report.tables import Table

WORDS = "un deux trois quatre cinq six sept huit neuf dix".split()  # noqa: SIM905
HOSTILE = "</script><script>alert(1)</script>"


def write_log(folder, k, right, source="a b c d e f g h i j", sentences=5):
    """Wait-k with an LAAL of k, and the first `right` words right."""
    line = {
        "source": source,
        "source_length": 10,
        "reference": " ".join(WORDS),
        "prediction": " ".join(WORDS[:right] + ["x"] * (10 - right)),
        "delays": [min(k + word, 10) for word in range(10)],
        "elapsed": [0] * 10,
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
    assert Path("runs/report/quality.pdf").read_bytes().startswith(b"%PDF")
    assert Path("runs/report/quality.png").read_bytes().startswith(b"\x89PNG")
    assert [path.name for path in Path("runs/b_k2").iterdir()] == ["instances.log"]
    page = Path("runs/report.html").read_text(encoding="utf-8")
    assert not re.search(r"""(src|href)=["'](?!data:)""", page)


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
    write_log("runs/b", 1, 5, sentences=4)
    write_log("runs/c", 1, 5)
    Path("runs/c/instances.log").write_text("{")
    assert "Left out: runs/c/instances.log" in simulmask("report", "runs=runs").err
    assert [len(rows(f"runs/report/scores-{number}.csv")) for number in (1, 2)] == [1, 1]
    assert "Left out" in Path("runs/report.html").read_text(encoding="utf-8")
    assert "no run has 'BLUE'" in simulmask("report", "runs=runs", "quality=BLUE").err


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
