"""SubRip and WebVTT, as people really save them."""

import random
import re
from itertools import pairwise
from pathlib import Path

import pytest

from simulmask import InputError
from simulmask.media.subtitles.passages import passages_of
from simulmask.media.subtitles.reading import parse_cues, starts_like_subtitles
from simulmask.media.subtitles.writing import CueFormatter
from simulmask.text.languages import Language
from simulmask.text.timed import Moment, TimedText
from simulmask.text.units import Unit
from tests.support.subtitles import srt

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
ASS = r"""[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,nobody says this
Dialogue: 0,0:00:01.00,0:00:03.50,Default,Ann,0,0,0,,{\i1}The house{\i0} is\Nvery small. It has
Dialogue: 0,0:00:02.00,0:00:03.00,Sign,,0,0,0,,{\p1}m 0 0 l 100 0 100 100
Dialogue: 0,0:00:04.00,0:00:05.00,Default,,0,0,0,,2
Dialogue: 1,0:00:04.00,0:00:05.00,Default,,0,0,0,,{\blur2}2
Dialogue: 0,0:01:05.25,0:01:06.00,Default,,0,0,0,,doors & no\hroof.
"""
CUES = [
    ("The house is very small. It has", (1, 3.5)),
    ("2", (4, 5)),
    ("doors & no roof.", (65.25, 66)),
]


def read_cues(text, name, language):
    return [TimedText(" ".join(cue.lines), cue.moment) for cue in parse_cues(text, name, language)]


@pytest.mark.parametrize(
    "text",
    [
        SRT,
        VTT,
        ASS,
        ASS.replace("\n", "\r\n\r\n").replace("Dialogue", "dialogue"),
        "WEBVTT\n\n" + SRT.replace("\n\n", "\n"),
        SRT.replace("-->", "—>"),
        SRT.replace("-->", "–"),
        SRT.replace("\n2\n00", "\n\ufeff2\n00"),
        SRT.replace("The house is\n", '<S>The</s> <span\nid="a">house</span>\\his<br/>'),
        SRT.replace("house", "<ruby>house<rt>haus</rt></ruby>").replace("It", "<x1>It</x1>"),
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
    assert read_cues(text, "talk", EN) == CUES


def test_rolling_captions_say_each_line_once():
    text = (
        "WEBVTT\n\n00:00.000 --> 00:02.000\n \ngood<00:00:01.000><c> day</c>\n\n"
        "00:02.000 --> 00:02.010\ngood day\n \n\n"
        "00:02.010 --> 00:04.000\ngood day\nand<00:00:03.000><c> welcome</c>\n"
    )
    with pytest.warns(UserWarning, match="rolling captions"):
        assert [cue.text for cue in read_cues(text, "talk", EN)] == ["good day", "and welcome"]


@pytest.mark.parametrize(
    ("shown", "spoken"),
    [
        (["a b", "a b\nc", "c", "c\nc", "c\nd e"], ["a b", "c", "c", "d e"]),
        (["a", "a\nb", "a\nb\nc", "b\nc\nd"], ["a", "b", "c", "d"]),
        (["we", "we go", "we go on", "now"], ["we", "go", "on", "now"]),
        (["No!", "No!", "No!", "Yes."], None),
        (["Run", "Run now", "Where?", "There."], None),
        (["a", "a\nb", "b\nb", "b\nb", "b\nc"], ["a", "b", "b", "b", "c"]),
        (["Run", "Run now", "Go", "Go away"], None),
        (["<c>Hey</c><00:00:00.500> you", "Hey you"], ["Hey you", "Hey you"]),
        (
            ["if x<i or y>2", "p<v and q>r", r"open C:\New\home", "<b class=x>bold"],
            ["if x<i or y>2", "p<v and q>r", r"open C:\New\home", "bold"],
        ),
        (["9:15 -> lunch", "9:15 -> 9:45", "9:15 -> 9:45 tea"], None),
        (["NOTE THIS", "STYLE", "REGION 5"], None),
        (["Open 10:00 - 12:00", "1:23.456", "<sighs> R&D&notes a < b", "3 -> 4"], None),
    ],
)
@pytest.mark.filterwarnings("ignore:.*rolling captions")
def test_no_speech_is_dropped_or_repeated(shown, spoken):
    text = srt(*((second, second + 1, one) for second, one in enumerate(shown)))
    assert [cue.text for cue in read_cues(text, "talk", EN)] == (spoken or shown)


def test_a_time_before_zero_is_zero():
    assert read_cues(SRT.replace("00:00:01,", "-00:00:01,"), "talk", EN)[0].moment == (0, 3.5)


def test_cues_that_all_linger_are_no_overlapping_speakers():
    cues = parse_cues(srt(*((2 * n, 2 * n + 4, f"word{n}") for n in range(5))), "talk", EN)
    assert [cue.moment.end for cue in cues] == [2, 4, 6, 8, 12]
    assert len(passages_of(cues, Unit.WORD)) == 1


def test_speech_beside_the_times_is_read():
    text = "00:01.000 --> 00:02.000 Good day\n00:02.000 --> 00:03.000 line:90% to you\n"
    assert read_cues(text, "talk", EN) == [("Good day", (1, 2)), ("to you", (2, 3))]


@pytest.mark.parametrize(
    ("text", "is_subtitles"),
    [
        ("Plan\n9:15 -> lunch\n", False),
        ("9:15 -> 9:45 welcome\n", False),
        ("1\n9:15 -> lunch\n", False),
        ("09:15:00 -> the server starts\n", False),
        (SRT, True),
        (SRT.replace("00:00:03,500", "soon"), True),
        (SRT.removeprefix("1\n"), True),
    ],
)
def test_times_of_day_make_no_subtitles(text, is_subtitles):
    assert starts_like_subtitles(text) == is_subtitles


ENGLISH = [
    "My brother repairs old bicycles.",
    "The river froze last winter.",
    "Okay.",
    "Nobody answered the door.",
]
GERMAN = [
    "Mein Bruder repariert alte Fahrräder.",
    "Der Fluss ist im Winter zugefroren.",
    "Okay.",
    "Niemand hat die Tür geöffnet.",
]


def in_turn(*texts):
    return srt(*((second, second + 1, text) for second, text in enumerate(texts)))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("code", "own"), [("en", ENGLISH), ("de", GERMAN)])
def test_two_languages_in_one_script_are_told_apart(code, own, order):
    pairs = [*zip(ENGLISH, GERMAN, strict=True), (f"{ENGLISH[0]}\n{ENGLISH[1]}", GERMAN[0])]
    text = in_turn(*("\n".join(pair[::order]) for pair in pairs), "Alone.")
    with pytest.warns(UserWarning, match="bilingual"):
        cues = parse_cues(text, "talk", Language.from_code(code))
    wrapped = own[: 2 if code == "en" else 1]
    assert [cue.lines for cue in cues] == [*([line] for line in own), wrapped, ["Alone."]]


def test_a_bilingual_file_is_refused_where_reading_it_would_be_a_guess():
    both = list(map("\n".join, zip(ENGLISH, GERMAN, strict=True)))
    with pytest.raises(InputError, match="English above German, not French: set source_lang"):
        parse_cues(in_turn(*both), "talk", Language.from_code("fr"))
    with pytest.raises(InputError, match="in 4 of 12 cues"):
        parse_cues(in_turn(*both, *ENGLISH, *ENGLISH), "talk", EN)


@pytest.mark.parametrize(
    "texts",
    [
        ["The angle\nis θ here.", "Multiply it\nby π and by Δt."],
        [
            "The Greeks called\nthis idea λόγος in their books.",
            "In Chinese it is\nwritten 道 instead.",
        ],
        ["\n".join(GERMAN[:2]), "\n".join(GERMAN[2:])],
    ],
)
def test_one_language_keeps_every_line(texts):
    assert ["\n".join(cue.lines) for cue in parse_cues(in_turn(*texts), "talk", EN)] == texts


@pytest.mark.parametrize(("code", "expected"), [("en", "Hello"), ("zh", "你好 BERT")])
def test_a_bilingual_file_gives_the_language_asked_for(code, expected):
    text = "1\n00:00:01,000 --> 00:00:02,000\n你好 BERT\nHello\n"
    with pytest.warns(UserWarning, match="bilingual"):
        assert read_cues(text, "talk", Language.from_code(code))[0].text == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SRT.replace("00:00:05,000", "soon"), "line 7: cannot read the times"),
        (SRT.replace("00:00:05,000", "00:00:03,000"), "line 7: the cue ends before it starts"),
        (SRT.replace("00:00:04,000", "00:0O:04,000"), "line 7: cannot read the times"),
        (SRT.replace("00:00:04,000 --> 00:00:05,000", "00:00:04,000"), "line 7: cannot read"),
        (SRT.replace("04,000 -->", "04,000"), "line 7: cannot read the times"),
        (ASS.replace("0:00:04.00", "soon"), "line 9"),
        ("Just text.\n", "holds no subtitles"),
    ],
)
def test_a_broken_file_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        read_cues(text, "talk", EN)


def test_words_share_their_cue_by_length():
    (passage,) = passages_of(parse_cues(srt((10, 16, "a bcd")), "talk", EN), Unit.WORD)
    words = passage.words
    assert [(word.text.strip(), word.moment) for word in words] == [
        ("a", (10, 12)),
        ("bcd", (12, 16)),
    ]


@pytest.mark.parametrize("webvtt", [False, True])
def test_written_subtitles_read_back_as_the_same_text(webvtt):
    formatter = CueFormatter(Unit.WORD, webvtt=webvtt)
    text = (
        r"<i>gras</i> {\an8} 00:01 --> 00:02 a<b and c > d < e &lt; {y:i} "
        + "et encore des mots " * 8
    )
    cues = formatter.cues(text, [Moment(3600, 3602), Moment(3610, 3612)])
    written = formatter.header + "".join(cues + formatter.rest())
    assert "a<b" in written.replace("&lt;", "<")
    read = read_cues(written, "talk", EN)
    assert " ".join(cue.text for cue in read) == text.strip()
    times = [time for cue in read for time in cue.moment]
    assert (times[0], times[-1]) == (3600, 3612)
    assert times == sorted(times)


def written(*sentences):
    formatter = CueFormatter(Unit.WORD, webvtt=False)
    cues = [cue for text, spoken in sentences for cue in formatter.cues(text, spoken)]
    text = "".join(cues + formatter.rest())
    assert re.findall(r"(?m)^\S+(?= -->)", text) == sorted(re.findall(r"(?m)^\S+(?= -->)", text))
    return read_cues(text, "out", EN)


def test_a_sentence_is_parted_at_a_silence_and_overlapping_ones_keep_their_times():
    assert written(("un deux", [Moment(1, 3), Moment(50, 52)])) == [
        ("un", (1, 3)),
        ("deux", (50, 52)),
    ]
    sign, *speech = ("panneau " * 8, [Moment(0, 14)]), ("a", [Moment(2, 4)]), ("b", [Moment(5, 6)])
    assert [cue.moment for cue in written(sign, *speech)] == [(0, 7), (2, 4), (5, 6), (7, 14)]


@pytest.mark.parametrize("seed", range(10))
def test_written_cues_can_be_watched(seed):
    chance, now, sentences = random.Random(seed), 0.0, []
    for number in range(30):
        spoken = []
        for _ in range(chance.randrange(1, 25)):
            now += chance.choice([0] * 9 + [20])
            spoken.append(Moment(now, now := now + chance.uniform(0.1, 1)))
        words = (f"w{number}.{one}" for one in range(chance.randrange(1, 2 * len(spoken) + 1)))
        sentences.append((" ".join(words), spoken))
    cues = written(*sentences)
    assert " ".join(cue.text for cue in cues) == " ".join(text for text, _ in sentences)
    assert all(0.699 <= end - start <= 7.001 for _, (start, end) in cues)
    assert all(one.moment.end <= other.moment.start for one, other in pairwise(cues))


def test_no_sentence_runs_over_a_silence_or_into_another_speaker(simulmask, small):
    cues = (1, 3, "[thunder]"), (40, 46, "Harbour"), (41, 43, "sit down"), (44, 45, "now.")
    Path("a.srt").write_text(srt(*cues))
    assert simulmask("translate", *small, "data.source=a.srt").out.count("\n") == 3


@pytest.mark.parametrize("name", ["talk.srt", "TALK.VTT", "no name for it", None])
def test_translate_turns_subtitles_into_subtitles(simulmask, small, name):
    data = (VTT if name == "TALK.VTT" else SRT).encode("utf-8-sig")
    Path(name or "unused").write_bytes(data)
    source = [f"data.source={name}"] * bool(name)
    arguments = "translate", *small, "max_target_tokens=null", "policy=offline"
    outcome = simulmask(*arguments, *source, "output=out.srt", stdin=data)
    assert outcome.status == 0, outcome.err
    cues = read_cues(Path("out.srt").read_text(encoding="utf-8"), "out", EN)
    plain = simulmask(*arguments, stdin=b"The house is very small.\nIt has 2 doors & no roof.").out
    assert " ".join(cue.text for cue in cues).split() == plain.split()
    # This model says so much that its cues, none too short to read, run a little over.
    assert (cues[0].moment.start, cues[-1].moment.end) == (1, pytest.approx(67, abs=1))


def test_translate_overwrites_nothing_unasked(simulmask, small):
    Path("talk.srt").write_text(SRT)
    Path("out.txt").write_text("mine")
    arguments = "translate", *small, "data.source=talk.srt"
    assert "overwrite=true" in simulmask(*arguments, "output=out.txt").err
    assert "is the input" in simulmask(*arguments, "output=./talk.srt", "overwrite=true").err
    assert "need a source with times" in simulmask("translate", *small, "output=a.vtt").err
    assert (Path("talk.srt").read_text(), Path("out.txt").read_text()) == (SRT, "mine")
