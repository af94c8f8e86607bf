"""A source whose language nobody named."""

from pathlib import Path

import pytest

from simulmask import InputError, Translator, evaluate, load_run, sample_sentences
from simulmask.text.identification import another_language
from simulmask.text.languages import Language
from tests.support.subtitles import srt

EN = Language.from_code("en")
GERMAN = [
    "Mein Bruder repariert in seiner Freizeit alte Fahrräder.",
    "Der Fluss ist im letzten Winter zum ersten Mal zugefroren.",
    "Niemand wollte uns sagen, wann die Fähre wieder fährt.",
]
CHINESE = ["我的哥哥在空闲的时候修理旧自行车。", "去年冬天这条河第一次结冰了。"]
NAMES = [
    "Giovanni Battista Pergolesi",
    "Gaetano Donizetti",
    "Ruggero Leoncavallo",
    "Luigi Boccherini",
]


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (GERMAN, "de"),
        ([line.upper() for line in GERMAN], "de"),
        (CHINESE, "zh"),
        (sample_sentences("fr"), "fr"),
        (sample_sentences("en"), None),
        (["Guten Morgen!"], None),
        (NAMES, None),
        ([" ".join(NAMES)], None),
        (["gnocchi, risotto, tagliatelle, bruschetta, tiramisu, panna cotta, cappuccino"], None),
        (["la " * 50, "12 345 6789"], None),
        ([GERMAN[0], *sample_sentences("en")], None),
        ([], None),
    ],
)
def test_only_a_clear_case_counts(lines, code):
    assert another_language(lines, EN) == (code and Language.from_code(code))


@pytest.fixture
def german(simulmask):
    Path("de.txt").write_text("\n".join(GERMAN))
    Path("de.srt").write_text(srt(*((n, n + 1, line) for n, line in enumerate(GERMAN))))


@pytest.mark.usefixtures("german")
@pytest.mark.parametrize("command", ["translate", "eval", "standard input"])
@pytest.mark.parametrize("name", ["de.txt", "de.srt"])
def test_a_model_without_the_pair_is_refused_before_it_loads(simulmask, monkeypatch, command, name):
    monkeypatch.setattr("simulmask.models.loading.load_weights", None)
    arguments = ["translate"] if " " in command else [command, f"data.source={name}"]
    outcome = simulmask(*arguments, stdin=Path(name).read_bytes())
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert "looks German (if it is English, set source_lang=en)" in outcome.err


@pytest.mark.usefixtures("german")
def test_a_model_with_the_pair_uses_it(simulmask, small):
    arguments = "translate", *small, "data.source=de.txt"
    with pytest.warns(UserWarning, match="looks German, so source_lang=de"):
        found = simulmask(*arguments).out
    assert found == simulmask(*arguments, "source_lang=de").out
    assert found != simulmask(*arguments, "source_lang=en").out
    assert "which is the target_lang" in simulmask(*arguments, "target_lang=de").err


def test_eval_counts_words_by_the_language_found(simulmask, small):
    Path("zh.srt").write_text(srt(*((n, n + 1, line) for n, line in enumerate(CHINESE))))
    with pytest.warns(UserWarning, match="looks Chinese"):
        assert simulmask("eval", *small, "data.source=zh.srt", "output_dir=run").status == 0
    run = load_run("run")
    assert run.record["source_lang"] == "zh"
    assert run.logged[0].source_length == len("".join(CHINESE))


@pytest.mark.usefixtures("german")
def test_a_run_goes_on_in_the_language_that_it_began_with(simulmask, small):
    arguments = "eval", *small, "data.source=de.txt", "output_dir=run"
    assert simulmask(*arguments, "source_lang=en").status == 0
    outcome = simulmask(*arguments)
    assert "en to fr" in outcome.out
    assert "Already finished" in outcome.out


@pytest.mark.usefixtures("german")
def test_a_checkpoint_or_a_column_is_obeyed(simulmask, small, train):
    Path("rows.tsv").write_text("source\tsource_lang\n" + "".join(f"{one}\ten\n" for one in GERMAN))
    assert "en to fr" in simulmask("eval", *small, "data.source=rows.tsv").out
    train("tuned")
    assert "en to de" in simulmask("eval", *small[2:], "model.name=tuned", "data.source=de.txt").out


def test_python_follows_the_same_rule(llama_folder, tmp_path):
    def language(name, translator, **settings):
        run = evaluate(translator, GERMAN, output_dir=tmp_path / name, **settings)
        return run.record["source_lang"]

    settings = {"target_lang": "fr", "max_target_tokens": 4, "dtype": "float32"}
    unnamed = Translator.from_pretrained(llama_folder, **settings)
    named = Translator.from_pretrained(llama_folder, source_lang="en", **settings)
    with pytest.warns(UserWarning, match="looks German"):
        assert language("found", unnamed, target_lang="es") == "de"
    assert language("given", unnamed, source_lang="en") == language("named", named) == "en"
    with pytest.raises(InputError, match="which is the target_lang"):
        language("same", unnamed, target_lang="de")
