"""SubRip and WebVTT, as people really save them."""

import re
from pathlib import Path

import pytest

from simulmask import InputError
from simulmask.data.subtitles import CueFormatter, parse_cues, timed_words
from simulmask.text.languages import Language
from simulmask.text.timed import Moment, TimedText
from simulmask.text.units import Unit

EN = Language.from_code("en")
SRT = """1
00:00:01,000 --> 00:00:03,500
The house is
very small. It has

2
00:00:04,000 --> 00:00:05,000
2

3
00:01:05,250 --> 00:01:06,000
doors & no roof.
"""
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

opening
00:01.000 --> 00:03.500 align:start position:0%
<v Speaker>The <c.loud>house</c> is
very small. It has

NOTE nobody says this

00:04.000 --> 00:05.000
2

closing words
01:05.250 --> 01:06.000
doors &amp; no&nbsp;roof.
"""
CUES = [
    ("The house is very small. It has", (1, 3.5)),
    ("2", (4, 5)),
    ("doors & no roof.", (65.25, 66)),
]


@pytest.mark.parametrize(
    "text",
    [
        SRT,
        VTT,
        SRT.replace("\n", "\r\n"),
        SRT.replace("\n", "\r"),
        SRT.replace("\n", "  \n"),
        SRT.replace("\n", "\n\n"),
        SRT.replace("\n\n", "\n"),
        SRT.replace(",", ".").replace(" --> ", "-->").replace("00:0", "0:0"),
        SRT.replace("house", '<I><font color="red">house</font></I>').replace("The", r"{\an8}The"),
        f"My talk\n\n{SRT}\n4\n00:02:00,000 --> 00:02:01,000\n\n",
        re.sub(r"(?m)^\d\n(?=00)", "", SRT),
        "\n\n".join(reversed(SRT.strip().split("\n\n"))),
    ],
)
def test_every_way_of_saving_gives_the_same_cues(text):
    assert parse_cues(text, "talk", EN) == CUES


def test_rolling_captions_say_each_line_once():
    text = (
        "WEBVTT\n\n00:00.000 --> 00:02.000\n \ngood<00:00:01.000><c> day</c>\n\n"
        "00:02.000 --> 00:02.010\ngood day\n \n\n"
        "00:02.010 --> 00:04.000\ngood day\nand<00:00:03.000><c> welcome</c>\n"
    )
    assert [cue.text for cue in parse_cues(text, "talk", EN)] == ["good day", "and welcome"]


@pytest.mark.parametrize(("code", "expected"), [("en", "Hello"), ("zh", "你好 BERT")])
def test_a_bilingual_file_gives_the_language_asked_for(code, expected):
    text = "1\n00:00:01,000 --> 00:00:02,000\n你好 BERT\nHello\n"
    with pytest.warns(UserWarning, match="bilingual"):
        assert parse_cues(text, "talk", Language.from_code(code))[0].text == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SRT.replace("00:00:05,000", "soon"), "line 7: cannot read the times"),
        (SRT.replace("00:00:05,000", "00:00:03,000"), "line 7: the cue ends before it starts"),
        ("Just text.\n", "holds no subtitles"),
    ],
)
def test_a_broken_file_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_cues(text, "talk", EN)


def test_words_share_their_cue_by_length():
    words = timed_words(TimedText("a bcd", Moment(10, 16)), Unit.WORD)
    assert [(word.text.strip(), word.moment) for word in words] == [
        ("a", (10, 12)),
        ("bcd", (12, 16)),
    ]


@pytest.mark.parametrize("webvtt", [False, True])
def test_written_subtitles_read_back_as_the_same_text(webvtt):
    formatter = CueFormatter(Unit.WORD, webvtt=webvtt)
    text = r"<i>gras</i> {\an8} 00:01 --> 00:02 " + "et encore des mots " * 8
    cues = formatter.cues(text, [Moment(3600, 3602), Moment(3610, 3612)])
    written = formatter.header + "".join(cues)
    read = parse_cues(written, "talk", EN)
    assert " ".join(cue.text for cue in read).replace("\u2060", "") == text.strip()
    times = [time for cue in read for time in cue.moment]
    assert (times[0], times[-1]) == (3600, 3612)
    assert times == sorted(times)


@pytest.mark.parametrize("name", ["talk.srt", "TALK.VTT", "no name for it", None])
@pytest.mark.sampled
def test_translate_turns_subtitles_into_subtitles(simulmask, small, name):
    data = (VTT if name == "TALK.VTT" else SRT).encode("utf-8-sig")
    Path(name or "unused").write_bytes(data)
    source = [f"data.source={name}"] * bool(name)
    arguments = "translate", *small, "max_target_tokens=null", "policy=offline"
    outcome = simulmask(*arguments, *source, "output=out.srt", stdin=data)
    assert outcome.status == 0, outcome.err
    cues = parse_cues(Path("out.srt").read_text(encoding="utf-8"), "out", EN)
    plain = simulmask(*arguments, stdin=b"The house is very small.\nIt has 2 doors & no roof.").out
    assert " ".join(cue.text for cue in cues).replace("\u2060", "").split() == plain.split()
    assert (cues[0].moment.start, cues[-1].moment.end) == (1, pytest.approx(66, abs=1))


def test_translate_overwrites_nothing_unasked(simulmask, small):
    Path("talk.srt").write_text(SRT)
    Path("out.txt").write_text("mine")
    arguments = "translate", *small, "data.source=talk.srt"
    assert "overwrite=true" in simulmask(*arguments, "output=out.txt").err
    assert "is the input" in simulmask(*arguments, "output=./talk.srt", "overwrite=true").err
    assert "need a source with times" in simulmask("translate", *small, "output=a.vtt").err
    assert (Path("talk.srt").read_text(), Path("out.txt").read_text()) == (SRT, "mine")
