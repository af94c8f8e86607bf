"""A score that would mislead is refused. If the user means it, the scores and the report say so."""

import json
import random
import sys
from html import escape
from pathlib import Path

import pytest

from simulmask import (
    InputError,
    Policy,
    Translator,
    align,
    evaluate,
    fine_tune,
    load_run,
    make_report,
)
from simulmask import sample_sentences as sample
from simulmask.corpora.shift import find_shifts
from tests.support.models import tiny
from tests.support.training import history

EN, FR, DE = map(sample, ("en", "fr", "de"))
FILES = "data.source=source", "data.reference=reference"
SEGMENTS = "".join(f"- {{wav: {name}.wav, offset: 0, duration: 3}}\n" for name in "ab")


def write(name, lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_log(folder, sources, predictions, references=(), indices=None, **changes):
    records = (
        {
            "index": indices[line] if indices else line,
            "source": source,
            "source_length": 4,
            "prediction": predictions[line],
            "delays": [4] * len(predictions[line].split()),
            "reference": references[line] if references else None,
            **changes,
        }
        for line, source in enumerate(sources)
    )
    write(f"{folder}/instances.log", map(json.dumps, records))


def stored(folder):
    return json.loads(Path(folder, "scores.json").read_text(encoding="utf-8"))


def page(folder):
    return Path(folder, "report.html").read_text(encoding="utf-8")


def lines_of_many_lengths(count, seed=0):
    """Translations are a third longer, give or take a seventh."""
    draw = random.Random(seed)
    words = [round(draw.lognormvariate(2, 0.7)) + 1 for _ in range(count)]
    targets = [max(round(4 / 3 * n * draw.gauss(1, 0.14)), 1) for n in words]
    return [" ".join(["the"] * n) for n in words], [" ".join(["les"] * n) for n in targets]


def assert_refused_until_accepted(simulmask, arguments, doubt, cause, folder="run"):
    refused = simulmask(*arguments)
    assert (refused.status, refused.err.count("\n")) == (2, 1)
    assert cause in refused.err
    assert f"data.accept=[{doubt}]" in refused.err
    assert not Path(folder, "scores.json").exists()
    accept = f"data.accept=[{doubt}]"
    assert simulmask(*arguments, accept).status == 0
    warning = next(one for one in stored(folder)["warnings"] if f"accepted as {doubt}" in one)
    assert cause in warning
    return warning


@pytest.mark.parametrize("seed", range(10))
def test_a_shift_is_found_near_its_start_and_only_if_there_is_one(seed):
    sources, targets = lines_of_many_lengths(300, seed)
    assert find_shifts(sources, targets) == []
    assert find_shifts(sources[:7] * 40, targets[:7] * 40) == []  # which fits at 7 too
    assert find_shifts(sources, lines_of_many_lengths(300, seed + 100)[1]) == []
    draw = random.Random(seed)
    start, offset = draw.randrange(200), draw.choice([-9, -2, -1, 1, 2, 9])
    shifted = targets[:start] + ["les"] * offset + targets[start - min(offset, 0) :]
    found = find_shifts(sources, (shifted + targets)[:300])[0]
    assert found.offset == offset
    assert abs(found.start + min(offset, 0) - start) <= 4


SOURCES, TARGETS = lines_of_many_lengths(40)
CORPORA = {
    "shifted": (SOURCES, TARGETS[:20] + TARGETS[21:] + ["les"], "out of step from about line 2"),
    "swapped": (FR[:4], EN[:4], "the source looks French and the reference English"),
    "identical": (EN[:4], EN[:4], "identical in 4 of 4 lines"),
    "empty_lines": (EN[:4], [FR[0], "", "", FR[3]], "2 line(s) are empty on one side only"),
    "whole_talks": (EN[:1], [" ".join(FR * 5)], "is a whole talk"),
    "unequal_lines": (EN[:4], FR[:3], "source has 4 lines but reference has 3"),
}


@pytest.mark.parametrize("doubt", CORPORA)
def test_a_doubtful_corpus_in_eval(simulmask, small, doubt):
    sources, references, cause = CORPORA[doubt]
    write("source", sources)
    write("reference", references)
    segment = ["segment=auto"] * (doubt == "unequal_lines")
    arguments = "eval", *small, *FILES, *segment, "max_target_tokens=2", "output_dir=run"
    warning = assert_refused_until_accepted(simulmask, arguments, doubt, cause)
    assert load_run("run").scores.warnings == stored("run")["warnings"]
    make_report("run")
    assert escape(warning) in page("run")


@pytest.mark.parametrize("doubt", ["shifted", "swapped", "identical"])
def test_a_doubtful_corpus_in_training_in_python_and_in_a_log(simulmask, llama_folder, doubt):
    sources, references, cause = CORPORA[doubt]
    write("source", sources)
    write("reference", references)
    train = "train", f"model.name={llama_folder}", "target_lang=fr", *FILES, "output_dir=ck"
    assert cause in simulmask(*train).err
    with pytest.raises(InputError, match=doubt):
        evaluate(tiny("llama").translator(target_lang="fr"), sources, references)
    tune = {"output_dir": "ck", "target_lang": "fr", "max_steps": 1, "batch_size": 2}
    with pytest.raises(InputError, match=doubt):
        fine_tune(llama_folder, sources, references, **tune)
    fine_tune(llama_folder, sources, references, accept=[doubt], **tune)
    assert cause in json.loads(Path("ck/training.json").read_text())["warnings"][0]
    write_log("run", sources, references, references)
    assert_refused_until_accepted(simulmask, ["score", "run=run", "target_lang=fr"], doubt, cause)


def test_a_few_shifted_lines_in_a_large_corpus_are_only_warned_of(simulmask):
    sources, targets = lines_of_many_lengths(8000)
    targets[100:135] = targets[101:136]
    write_log("run", sources, targets, targets)
    assert "out of step from about line 10" in load_run("run").scores.warnings[0]


def test_units_of_a_translation_memory_that_lack_a_language(simulmask, small):
    units = [{"en": EN[0], "fr": FR[0]}, {"en": EN[1]}]
    variants = (
        "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        for unit in units
    )
    write("a.tmx", ["<tmx><body>", *(f"<tu>{one}</tu>" for one in variants), "</body></tmx>"])
    arguments = "eval", *small, "data.source=a.tmx", "output_dir=run"
    assert_refused_until_accepted(simulmask, arguments, "missing", "1 unit(s) lack one of the two")


@pytest.mark.parametrize(
    ("log", "doubt", "cause"),
    [
        ({"indices": [0, 7]}, "missing", "indices 1 to 6 are missing"),
        ({"indices": [3, 5]}, "missing", "indices 0 to 2 and 4 are missing"),
        ({"delays": [1]}, "delays", "line 1: 1 delays for"),
        ({"source": ["a.wav"], "source_length": 9e5}, "whole_talks", "holds whole talks"),
        ({"source": "a b " * 900}, "whole_talks", "holds whole talks"),
    ],
)
def test_a_doubtful_log(simulmask, log, doubt, cause):
    write_log("runs/run", EN[:2], FR[:2], FR[:2], **log)
    arguments = "score", "run=runs/run"
    warning = assert_refused_until_accepted(simulmask, arguments, doubt, cause, "runs/run")
    write_log("runs/sound", EN[:2], FR[:2], FR[:2])
    assert len(make_report("runs").runs) == 1
    assert f"Left out: {escape(warning.partition(' (accepted')[0])}" in page("runs")
    assert len(make_report("runs", accept=[doubt]).runs) == 2
    assert escape(warning) in page("runs")


def test_a_recording_that_a_log_lacks(simulmask):
    write_log("run", [["a.wav"]], FR[:1])
    write("segments", [SEGMENTS])
    write("reference", FR[:2])
    arguments = "score", "run=run", "data.segments=segments", "data.reference=reference"
    assert_refused_until_accepted(simulmask, arguments, "missing", "first b.wav")
    assert stored("run")["sentences"] == 1


def test_lag_over_a_whole_talk_is_given_only_on_request(simulmask, small):
    write("source", EN * 5)
    arguments = "eval", *small, "data.source=source", "segment=auto", "max_target_tokens=2"
    assert simulmask(*arguments, "output_dir=run").status == 0
    assert stored("run")["LAAL"] is None
    assert "data.accept=[whole_talks]" in stored("run")["null_reasons"]["LAAL"]
    assert simulmask("score", "run=run", "data.accept=whole_talks").status == 0
    assert stored("run")["LAAL"] is not None
    assert "accepted as whole_talks" in stored("run")["warnings"][0]


def test_an_unknown_doubt_is_refused(simulmask, small):
    assert "not 'shift'" in simulmask("eval", *small, "data.accept=[shift]").err


def test_an_aligner_that_cannot_learn_enough_is_refused():
    with pytest.raises(InputError, match=r"16 pairs.*few_pairs"):
        align(EN, FR)


class FailsOnThe(Policy):
    def decide(self, progress):
        raise KeyError("the")


@pytest.mark.parametrize("accept", [[], ["failed"]])
def test_a_validation_with_failed_sentences_has_no_bleu(simulmask, llama_folder, accept):
    options = {"target_lang": "fr", "max_steps": 1, "batch_size": 2, "keep_best": "BLEU"}
    options["validate_every"] = 1
    checked = {"validation": (EN[:2], FR[:2]), "policy": FailsOnThe(), "accept": accept}
    fine_tune(llama_folder, EN, FR, output_dir="ck", **options, **checked)
    assert history("ck", "validation_failed") == [2]
    assert history("ck", "validation_BLEU") == [0 if accept else None]
    warnings = json.loads(Path("ck/training.json").read_text())["warnings"]
    assert "2 validation sentence(s) failed" in warnings[0]
    assert any("the last step is kept" in one for one in warnings) != bool(accept)


def test_every_warning_of_a_run_is_stored_and_shown(simulmask, small, llama_folder):
    more = "data.limit=2", "positions=contiguous", "+batchsize=2", "target_lang=en"
    assert (
        simulmask("eval", "-m", *small[::2], *more, "policy.k=1,2", "output_dir=runs").status == 0
    )
    make_report("runs")
    for folder in Path("runs").glob("*policy.k*"):
        for start in ("nothing reads batchsize", "positions=contiguous has no", "source_lang and"):
            assert any(one.startswith(start) for one in stored(folder)["warnings"])
            assert page("runs").count(start) == 1
    translator = Translator.from_pretrained(llama_folder, target_lang="fr", positions="group")
    run = evaluate(translator, EN[:1], output_dir="python", max_target_tokens=2)
    assert "positions=group has no effect" in run.scores.warnings[0]


def test_runs_share_a_section_only_on_the_same_sources_and_references(simulmask):
    write_log("runs/a", EN, FR, FR)
    write_log("runs/b", [one.replace(" ", "  ") for one in EN], FR, FR)
    write_log("runs/lower", [one.lower() for one in EN], FR, FR)
    write_log("runs/two", EN, FR, FR, more_references=["Oui."])
    make_report("runs")
    tables = (Path(f"runs/report/scores-{n}.csv").read_text() for n in (1, 2, 3))
    assert [table.count("\n") - 1 for table in tables] == [2, 1, 1]
    assert json.dumps(EN[0].lower()) in page("runs")
    assert "BLEU" in load_run("runs/lower").p_values(load_run("runs/a"))


def test_a_reports_references_go_only_to_the_logs_that_lack_them(simulmask):
    write_log("runs/bare", EN[:2], FR[:2])
    write_log("runs/german", EN[:2], DE[:2], DE[:2])
    write_log("runs/talks", [["a.wav"], ["b.wav"]], FR[:2], FR[:2], source_length=9e5)
    write_log("runs/german talks", [["a.wav"], ["b.wav"]], DE[:2], DE[:2])
    write("segments", [SEGMENTS])
    write("reference", FR[:2])
    runs = make_report("runs", segments="segments", references="reference").runs
    found = {run.path.name: (round(run.scores["chrF"]), run.scores["documents"]) for run in runs}
    assert found == {
        "bare": (100, 0),
        "german": (100, 0),
        "talks": (100, 2),
        "german talks": (100, 0),
    }
    with pytest.warns(UserWarning, match="data.reference has no effect"):
        make_report("runs/german", references="reference")


COMET = """
import json, shutil, sys
path = sys.argv[sys.argv.index("--sources") + 1]
shutil.copy(path, "seen")
json.dump({"": [{"COMET": 1} for _ in open(path)]}, open(sys.argv[-1].partition("=")[2], "w"))
"""


@pytest.mark.parametrize("more", [["data.segments=segments"], [], ["segment=lines"]])
def test_comet_takes_a_recordings_transcript_for_its_source(simulmask, small, more):
    import soundfile

    soundfile.write("a.wav", [0.0] * 96_000, 16_000)
    words = ["a.wav 1 0.2 0.5 Good", "a.wav 1 0.8 0.5 day.", "a.wav 1 4 0.5 Thanks."]
    write("words.ctm", words)
    write("segments", [f"- {{wav: a.wav, offset: {start}, duration: 2}}" for start in (0, 3)])
    write("reference", ["Bonjour.", "Merci."])
    write("comet.py", [COMET])
    comet = "comet.model=m", f"comet.command={sys.executable} comet.py"
    heard = "data.audio=a.wav", "recogniser=timed_words", "recogniser.file=words.ctm"
    model = small if more else ["target_lang=fr"]  # without times, the output must be a translation
    more = [*more, *["data.segments=segments"] * ("segment=lines" in more)]
    done = simulmask("eval", *model, *heard, *more, "data.reference=reference", *comet)
    assert done.status == 0, done.err
    assert Path("seen").read_text() == "Good day.\nThanks.\n"


def test_comet_refuses_a_log_without_the_text_of_its_sources(simulmask):
    write_log("run", [["a.wav"], ["b.wav"]], FR[:2], FR[:2])
    write("comet.py", [COMET])
    write("source", EN[:2])
    score = "score", "run=run", "comet.model=m", f"comet.command={sys.executable} comet.py"
    assert "comet.source=FILE" in simulmask(*score).err
    assert simulmask(*score, "comet.source=source").status == 0
    assert Path("seen").read_text().splitlines() == EN[:2]
