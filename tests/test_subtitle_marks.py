"""Sounds, songs and speakers keep their own sentences, marks and times."""

from pathlib import Path

import pytest

from simulmask.media.subtitles.passages import passages_of
from simulmask.media.subtitles.reading import parse_cues
from simulmask.scoring.instances import read_instances
from simulmask.text.languages import Language
from tests.support.subtitles import srt

EN = Language.from_code("en")
SCENE = srt(
    (1, 2, "[music]"),
    (3, 6, "- Who is there?\n- My friend."),
    (7, 8, "♪♪"),
    (9, 11, "♪ The night is long ♪"),
    (12, 16, "NURSE: The water is (applause) very cold."),
)
SCENE_IN_GERMAN = [
    "[Musik]",
    "- Wer ist da?",
    "- Mein Freund.",
    "♪♪",
    "♪ Die Nacht ist lang ♪",
    "NURSE: Das Wasser ist sehr kalt.",
    "(Beifall)",
]
T5 = "target_lang=de", "model.dtype=float32"


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["[rain] come in"], ["[|Rain|]", "|come in|"]),
        (["I was (sighs) late. So we", "ran."], ["|I was late.|", "(|Sighs|)", "|So we ran.|"]),
        (["we left", "[thunder]", "at noon."], ["|we left at noon.|", "[|Thunder|]"]),
        (["we left", "[thunder]", "at noon"], ["|we left|", "[|Thunder|]", "|at noon|"]),
        (["♪ Row on\nmy boat ♪\nwho sings"], ["♪ |Row on my boat| ♪", "|who sings|"]),
        (["♪ Row\n♪ On", "♪ [hums] ♪"], ["♪ |Row|", "♪ |On|", "♪ [|Hums|] ♪"]),
        (["♪ Row ♪ Stop it! ♪ On ♪"], ["♪ |Row| ♪", "|Stop it!|", "♪ |On| ♪"]),
        (["-you go\n-no", "you. - Fine"], ["-|you go|", "-|no you.|", "- |Fine|"]),
        (["- (gasps) Look\n- MAN 2: Where"], ["- (|Gasps|)", "|Look|", "- MAN 2: |Where|"]),
        (["NURSE (softly):\nSit", ">> Yes"], ["NURSE (softly): |Sit|", ">> |Yes|"]),
        (["Ann: Hi\nBob: Yo", "Ann: Go"], ["Ann: |Hi|", "|Bob: Yo|", "Ann: |Go|"]),
        (["<v Ann>so we<v Bob>and you"], ["|so we|", "|and you|"]),
        (["<sighs>", "*coughs*", "（笑）"], ["<|Sighs|>", "*|Coughs|*", "（|笑|）"]),
        (["f(x) or a[i] (GPU) (1999) is\n-5"], ["|f(x) or a[i] (GPU) (1999) is -5|"]),
        (["HERE IS WHY: IT RAINS"], ["|HERE IS WHY: IT RAINS|"]),
    ],
)
def test_what_the_model_reads_stands_between_the_marks(cues, expected):
    text = srt(*((second, second + 1, cue) for second, cue in enumerate(cues)))
    passages = passages_of(parse_cues(text, "talk", EN), EN.unit)
    assert expected == [
        f"{one.opening}|{' '.join(word.text.strip() for word in one.words)}|{one.closing}"
        for one in passages
    ]
    shown = "".join(word.text for one in passages for word in one.shown)
    said = "".join(line for cue in parse_cues(text, "talk", EN) for line in cue.lines)
    assert sorted(shown.replace(" ", "")) == sorted(said.replace(" ", ""))


def test_each_keeps_its_cue_and_its_time(simulmask):
    Path("scene.srt").write_text(SCENE)
    assert simulmask("translate", *T5, "data.source=scene.srt", "output=out.vtt").status == 0
    cues = parse_cues(Path("out.vtt").read_text(), "out.vtt", EN)
    assert [" ".join(cue.lines) for cue in cues] == SCENE_IN_GERMAN
    starts = [cue.moment.start for cue in cues]
    assert starts == pytest.approx([1, 3, 4.7, 7, 9, 12, 14], abs=0.1)


@pytest.mark.parametrize("segment", ["auto", "lines"])
def test_plain_output_has_the_marks(simulmask, segment):
    outcome = simulmask("translate", *T5, f"segment={segment}", stdin=SCENE.encode())
    assert outcome.out.splitlines() == SCENE_IN_GERMAN


@pytest.mark.parametrize("more", [[], ["tail=2"]])
def test_eval_gives_the_same_text_and_counts_marks_as_words(simulmask, more):
    Path("scene.srt").write_text(SCENE)
    outcome = simulmask("eval", *T5, *more, "data.source=scene.srt", "output_dir=run")
    assert outcome.status == 0, outcome.err
    (logged,) = read_instances(Path("run", "instances.log"))
    assert logged.prediction == " ".join(SCENE_IN_GERMAN)
    assert logged.source_length == len(logged.source.split()) == len(logged.read_clock_ms) == 22
    assert len(logged.delays) == len(logged.prediction.split()) == len(logged.write_clock_ms)
    assert (logged.delays[0], logged.delays[8], logged.delays[-1]) == (1, 9, 22)
    assert more or logged.delays[1:8] == [5, 5, 5, 5, 8, 8, 8]
