"""A standing text from a file, for each kind of talk."""

from pathlib import Path

import pytest
import soundfile

from simulmask import Translator
from simulmask.media.audio import RATE
from simulmask.scoring.instances import read_instances
from tests.support.models import tiny
from tests.support.recognisers import babble

ABOUTS = {"a": "On bees, {source} and cafés.", "b.1": "On ships."}
LINES = "data.source=en", "data.docids=ids"
SOUND = "recogniser=timed_words", "recogniser.file=words.ctm", "data.audio=[a.wav,b.1.wav]"
BOTH = {"Good": ABOUTS["a"], "Thank": ABOUTS["a"], "Hello": ABOUTS["b.1"]}


@pytest.fixture
def told(simulmask, monkeypatch):
    """Makes the files. Gives the standing text on each sentence's tape, by its first word."""
    Path("en").write_text("Good day.\nThank you.\nHello there.\n")
    Path("fr").write_text("Bonjour.\nMerci.\nSalut.\n")
    Path("ids").write_text("a\n\nb.1\n")
    Path("prose").write_text("Good day. Thank you.\nHello there.\n")
    Path("a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nGood day.\n")
    Path("words.ctm").write_text(
        "a 1 0.1 0.2 Good\na 1 0.3 0.2 day.\na 1 1.1 0.2 Thank\na 1 1.3 0.2 you.\n"
        "b.1 1 0.1 0.2 Hello\nb.1 1 0.3 0.2 there.\n"
    )
    spans = ("a", 0), ("a", 1), ("b.1", 0)
    Path("times.yaml").write_text(
        "".join(f"- {{wav: {name}.wav, offset: {at}, duration: 1}}\n" for name, at in spans)
    )
    Path("about").mkdir()
    for name, text in ABOUTS.items():
        Path(f"about/{name}.txt").write_text(text, encoding="utf-8")
        soundfile.write(f"{name}.wav", babble(2), RATE)
    streams, open_ = [], Translator.open

    def spy(*arguments, **settings):
        streams.append(open_(*arguments, **settings))
        return streams[-1]

    def told():
        tapes = {one.source.words[0].strip(): one.sentences[0].tape for one in streams}
        texts = {word: tiny("llama").tokenizer.decode(tape.ids) for word, tape in tapes.items()}
        streams.clear()
        return {
            word: text.partition("About this talk: ")[2].partition("\n")[0]
            for word, text in texts.items()
        }

    monkeypatch.setattr(Translator, "open", spy)
    return told


@pytest.mark.parametrize(
    "data",
    [
        LINES,
        (*LINES, "segment=lines", "segment.context=2"),
        (*LINES, "segment=auto"),
        ("data.source=prose", "data.docids=ids", "data.reference=fr", "segment=auto"),
        ("data.source=en", "data.segments=times.yaml", "segment=auto"),
        SOUND,
        (*SOUND, "data.segments=times.yaml", "segment=lines", "segment.context=1"),
    ],
)
def test_each_talk_has_its_own_file(simulmask, small, told, data):
    done = simulmask("eval", *small, *data, "about_file=about", "output_dir=run")
    assert done.status == 0, done.err
    assert BOTH.items() <= told().items()


def test_subtitles_go_by_their_name_and_one_file_serves_all(simulmask, small, told):
    simulmask("eval", *small, "data.source=a.srt", "about_file=about", "output_dir=one")
    assert told()["Good"] == ABOUTS["a"]
    given = *small, "data.source=en", "about=Hi.", "about_file=about/b.1.txt"
    printed = simulmask("translate", *given).out.splitlines()
    assert told() == dict.fromkeys(BOTH, "Hi. On ships.")
    simulmask("eval", *given, "output_dir=all")
    assert told() == dict.fromkeys(BOTH, "Hi. On ships.")
    assert [one.prediction for one in read_instances(Path("all/instances.log"))] == printed


def test_the_text_counts_for_the_run_however_it_is_saved(simulmask, small, told):
    command = "eval", *small, *LINES, "output_dir=run"
    assert simulmask(*command, "about_file=about").status == 0
    moved = Path("about").rename("moved")
    (moved / "a.txt").write_bytes("\ufeffOn bees,\r\n{source} and cafe\u0301s.\r\n\r\n".encode())
    (moved / "unused.txt").write_text("Not in the corpus.")
    assert "Already finished" in simulmask(*command, "about_file=moved").out
    (moved / "b.1.txt").write_text("On boats.")
    assert "about_file=" in simulmask(*command, "about_file=moved").err


def test_bad_files_are_refused_before_the_weights_load(simulmask, small, told, monkeypatch):
    monkeypatch.setattr("simulmask.models.loading.load_weights", lambda *_, **__: 1 / 0)
    Path("long").write_text("word " * 3000)
    Path("huge").write_text("word " * 20_000)
    Path("wide").write_text("On bees.", encoding="utf-16")
    Path("other").write_text("a\na\nc\n")
    Path("up").write_text("a\na\n../about/a\n")
    seq2seq = f"model.name={tiny('t5').save(Path('t5'))}"
    cases = [
        (command, *case)
        for command in (["translate"], ["eval", "output_dir=run"])
        for case in [
            (["about_file=absent"], "cannot read absent"),
            (["about_file=long"], "long is too long for this model"),
            (["about_file=wide"], "not UTF-8"),
            (["about_file=about/a.txt", seq2seq], "needs a decoder-only model"),
        ]
    ]
    cases += [
        (["translate"], ["about_file=huge"], "more than 50000 characters"),
        (["translate"], ["about_file=about"], "not a folder"),
        (["eval", "output_dir=run"], ["about_file=about"], "add data.docids"),
        (["eval", "output_dir=run"], ["about_file=about", "data.docids=other"], "about/c.txt"),
        (["eval", "output_dir=run"], ["about_file=about", "data.docids=up"], "no file can be"),
    ]
    for command, settings, words in cases:
        done = simulmask(*command, *small, "data.source=en", *settings)
        assert (done.status != 0, done.err.count("\n")) == (True, 1), done.err
        assert words in done.err
    assert not Path("run").exists()
