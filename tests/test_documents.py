"""Whole talks: how they are read, cut back into sentences and scored."""

import json
import os
import random
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
from omnisteval import scoring as omnisteval
from omnisteval.io import load_resegmentation_inputs
from omnisteval.resegment import resegment

from simulmask.scoring import anchors, resegmentation
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.resegmentation import cut_documents
from simulmask.scoring.scores import score
from simulmask.text.languages import Language
from simulmask.text.units import Unit
from tests.support.runs import outcome
from tests.support.tokenizers import ENGLISH, FRENCH
from tests.test_subtitles import SRT

FR = Language.from_code("fr")


def document(references, prediction, delays, lengths=None, index=0):
    lengths = lengths or [1] * len(references)
    spans = pairwise(accumulate(lengths, initial=0))
    segments = [
        {"references": [text], "span": list(span)}
        for text, span in zip(references, spans, strict=True)
    ]
    source = [f"{index}.wav"]
    return Instance(
        index, source, sum(lengths), " ".join(references), prediction, delays, segments=segments
    )


def flawed_talk(index, chance):
    """Words are lost and added inside the sentences, so that only one cut is right."""
    references = chance.sample(FRENCH, 6)
    words = []
    for first, second, *inner, before_last, last in map(str.split, references):
        kept = [word for word in inner if chance.random() < 0.8]
        words += [first, second, *kept, *["zzz"] * chance.randrange(3), before_last, last]
    lengths = [chance.randrange(2000, 6000) for _ in references]
    delays = sorted(min(chance.randrange(sum(lengths) + 3000), sum(lengths)) for _ in words)
    return document(references, " ".join(words), delays, lengths, index)


@pytest.mark.parametrize(("cutter", "seed"), [("mwer", 0), ("mwer", 1), ("soft", 2), ("soft", 3)])
def test_omnisteval_cuts_and_scores_the_same(cutter, seed, tmp_path):
    talks = [flawed_talk(index, random.Random(f"{seed} {index}")) for index in range(2)]
    if cutter == "soft":  # where cutters differ
        words = [talk.prediction.split() for talk in talks]
        jumbled = (" ".join(random.Random(seed).sample(one, len(one))) for one in words)
        talks = [replace(talk, prediction=one) for talk, one in zip(talks, jumbled, strict=True)]
    lines = [(talk, segment) for talk in talks for segment in talk.segments]
    spans = [
        {"wav": talk.source[0], "offset": start / 1000, "duration": (end - start) / 1000}
        for talk, segment in lines
        for start, end in [segment["span"]]
    ]
    texts = {
        "spans.json": json.dumps(spans),
        "references": "\n".join(segment["references"][0] for _, segment in lines),
        "log": "\n".join(talk.to_json() for talk in talks),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    first, *others = (str(tmp_path / name) for name in texts)
    theirs, _ = resegment(*load_resegmentation_inputs(first, None, *others), lang="fr")
    ours = score(talks, FR, is_speech=True, resegment=cutter)
    assert ours.signatures["segments"].startswith(cutter)
    assert [line.prediction for line in ours.lines] == [line.prediction for line in theirs]
    for name, scorer in {
        "BLEU": omnisteval.SacreBLEUScorer(),
        "StreamLAAL": omnisteval.LAALScorer(),
        "LongYAAL": omnisteval.YAALScorer(is_longform=True),
    }.items():
        assert ours.metrics[name] == pytest.approx(scorer(theirs))


def test_a_worked_example():
    """Delays in the sentences are 2 5 and 1 4, at a pace of 2. The last is at the talk's end."""
    metrics = score([document(["a b", "c d"], "a b c d", [2, 5, 5, 8], [4, 4])], FR).metrics
    assert metrics["StreamLAAL"] == ((2 + 3) / 2 + (1 + 2) / 2) / 2
    assert metrics["LongYAAL"] == ((2 + 3) / 2 + 1) / 2


@pytest.mark.parametrize(
    ("references", "prediction", "expected"),
    [
        (["a ### b", "", "</s> c"], "A ### b </s> c", ["A ### b", "", "</s> c"]),
        (["a b", "c d", "e f"], "a b e f", ["a b", "", "e f"]),
        (["a", "b"], "", ["", ""]),
        (["", "a"], "x y", ["", "x y"]),
        (["你好。", "再见。"], "你好啊。再 见。", ["你好啊。", "再 见。"]),
    ],
)
def test_odd_text_is_cut_and_none_is_lost(references, prediction, expected):
    unit = Unit.WORD if prediction.isascii() else Unit.CHARACTER
    lines = cut_documents([document(references, prediction, [1] * 9)], [unit])[0][0].lines
    assert [line.prediction for line in lines] == expected


@pytest.mark.parametrize("resegment", ["mwer", "soft"])
# No lost line begins like the next one said: the word error rate would tie.
@pytest.mark.parametrize("lost", [slice(0), slice(2, 4), slice(4, 9), slice(7, None)])
def test_a_long_document_is_aligned_in_blocks(monkeypatch, resegment, lost):
    monkeypatch.setattr(resegmentation, "WHOLE_UNITS", 20)
    monkeypatch.setattr(resegmentation, "BLOCK_UNITS", 20)
    said = list(FRENCH)
    said[lost] = [""] * len(said[lost])
    talk = document(FRENCH, " ".join(said), [1] * len(" ".join(said).split()))
    assert [line.prediction for line in score([talk], FR, resegment=resegment).lines] == said


@pytest.mark.parametrize("seed", range(5))
def test_pieces_cover_both_texts_and_are_small(seed):
    chance = random.Random(seed)
    words = [str(chance.randrange(chance.choice([2, 5000]))) for _ in range(3000)] * (1 + seed % 2)
    other = [word for word in words if chance.random() < 0.8] if seed else ["x"] * 900
    parts = [(words[a], other[b]) for a, b in anchors.pieces(words, other, 100)]
    assert [word for one, _ in parts for word in one] == words
    assert [word for _, one in parts for word in one] == other
    assert max(len(a) * len(b) for a, b in parts) <= 100**2


@pytest.fixture
def talk(simulmask, small):
    Path("en").write_text("\n".join(ENGLISH[:4]))
    Path("fr").write_text("\n".join(FRENCH[:4]), encoding="utf-8")
    Path("ids").write_text("a\na\na\nb\n")
    return "eval", *small, "segment=auto", "data.reference=fr", "output_dir=run"


@pytest.mark.slow
def test_unsegmented_talks_score_as_their_lines_do(simulmask):
    arguments = "eval", "data.limit=3", "model.dtype=float32", "source_rate=150"
    assert simulmask(*arguments, "output_dir=lines").status == 0
    assert simulmask(*arguments, "output_dir=talk", "segment=auto").status == 0
    lines, talk = (json.loads(Path(one, "scores.json").read_text()) for one in ("lines", "talk"))
    assert (talk["documents"], talk["sentences"]) == (1, 3)
    assert (talk["BLEU"], talk["StreamLAAL"]) == (lines["BLEU"], lines["LAAL"])
    assert talk["StreamLAAL_ms"] == pytest.approx(400 * talk["StreamLAAL"])
    assert simulmask("report", "runs=[lines,talk]", "output_dir=out").status == 0


def test_docids_part_the_talks(simulmask, talk):
    assert simulmask(*talk, "data.source=en", "data.docids=ids").status == 0
    logged = read_instances(Path("run/instances.log"))
    assert [one.source for one in logged] == [" ".join(ENGLISH[:3]), ENGLISH[3]]
    assert [len(one.segments) for one in logged] == [3, 1]
    assert (
        "segment" in simulmask(*talk, "data.source=en", "data.docids=ids", "segment.context=1").err
    )


def test_running_text_needs_no_aligned_lines(simulmask, talk):
    Path("prose").write_text(" ".join(ENGLISH[:4]))
    assert simulmask(*talk, "data.source=prose", "data.accept=unequal_lines").status == 0
    scores = json.loads(Path("run/scores.json").read_text())
    assert (scores["sentences"], scores["StreamLAAL"]) == (4, None)
    assert scores["LAAL"] is not None


@pytest.mark.parametrize("padded", ["fr", "ids", "prose"])
def test_empty_lines_at_the_end_of_loose_files_do_not_count(simulmask, talk, padded):
    Path("prose").write_text(f"{' '.join(ENGLISH[:3])}\n{ENGLISH[3]}")
    with open(padded, "a") as file:
        file.write("\n \n\n")
    assert simulmask(*talk, "data.source=prose", "data.docids=ids").status == 0
    logged = read_instances(Path("run", "instances.log"))
    assert [len(one.segments) for one in logged] == [3, 1]


def test_subtitles_bring_their_own_times(simulmask, small):
    Path("en.srt").write_text(SRT)
    Path("fr.srt").write_text("1\n00:00:01,000 --> 00:01:06,000\nLa maison est petite.\n")
    arguments = "data.source=en.srt", "data.reference=fr.srt", "output_dir=run"
    assert simulmask("eval", *small, *arguments).status == 0
    (logged,), scores = outcome("run")
    assert (logged.source_ms[6], logged.source_ms[-1]) == (3500, 66000)
    assert logged.segments[0]["span"] == [0, 12]
    assert scores["StreamLAAL_ms"] is not None


def test_resegmenting_is_quiet_and_gives_stderr_back(capfd):
    cut_documents([flawed_talk(0, random.Random(0))], [Unit.WORD])[0]
    os.write(2, b"later")
    assert capfd.readouterr() == ("", "later")
