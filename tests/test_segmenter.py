"""Where sentences end, in text that arrives in any pieces."""

import random

import pytest

from simulmask import Auto, Lines
from simulmask.text.languages import Language
from simulmask.text.segmenter import LONGEST_WORD, End


def items(pieces, language="en", segmenter=None):
    cutter = (segmenter or Auto()).cutter(Language.from_code(language))
    return [item for piece in pieces for item in cutter.feed(piece)] + cutter.end()


def sentences(*arguments, **options):
    text = "".join("|" if isinstance(one, End) else one for one in items(*arguments, **options))
    return [sentence.strip() for sentence in text.split("|")[:-1]]


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "Dr. Smith paid 3.5 percent more.| Mrs. Jones did not."),
        ("en", "J. R. R. Tolkien wrote it.| See Fig. 3, e.g. the top.| No. 5 is next."),
        ("en", "She lives in the U.S. now.| He left the U.S.| Then he came back."),
        ("en", "Apples, pears etc. are cheap.| Plums etc.| They are not."),
        ("en", "Smith et al. (2020) showed it.| It was in 2020.| 15 people came."),
        ("en", '"Why?" she asked.| "Because."| He left.'),
        ("en", "Well... maybe.| Wait...| Is it www.example.org?| Yes!"),
        ("en", "1. Open the door.| we never use capitals.| ok"),
        ("de", "Obst, z. B. Äpfel, ist gesund.| Am 3. Mai kam Prof. Müller.| Das ist z.B. Unsinn."),
        ("fr", "M. Dupont arrive.| « Bonjour ! » dit-il.| Ça va ?| Oui."),
        ("es", "El Sr. García llegó.| ¿Qué tal?| ¡Bien!"),
        ("ru", "Это было в 1999 г. в Москве.| Да."),
        ("ar", "كيف حالك؟| أنا بخير.| شكرا"),
        ("hi", "यह घर है।| वह छोटा है।"),
        ("zh", "价格涨了3.5倍。|他说：“好。”|真的吗？|是的"),
        ("hi", "डॉ. राव जी.टी. रोड पर हैं।| वे आएंगे॥| ठीक है"),
        ("ur", "یہ گھر ہے۔| وہ چھوٹا ہے۔| کیا؟| ہاں"),
        ("my", "သူလာတယ်၊ ထိုင်တယ်။| ပြန်သွားတယ်။"),
        ("km", "ផ្ទះ ឡាន ។ល។| ធំ។| តូច៕| ល្អ"),
        ("bo", "ཁྱེད་རང་སྐུ་གཟུགས་བདེ་པོ། །|ང་བདེ་པོ་ཡིན།| ལགས་སོ"),
        ("hy", "Սա տուն է։| Այն փոքր է:| Այո"),
        ("am", "ይህ ቤት ነው።| ትንሽ ነው::| ነው፧| አዎ"),
        ("el", "Τι ώρα είναι;| Είναι αργά."),
        ("en", "Two things; First: This is Acme Inc. Research at the U.N. General Assembly."),
        ("cs", "Byl 12. ledna doma.| Potom skončil 3. v pořadí."),
        ("tr", "Bu 2. Dünya Savaşı idi.| Sonra bitti."),
        ("de", "Der 100. Geburtstag Ludwigs XIV. Anfang Mai.| „Warum?“, fragte sie.| Gut."),
        ("es", "Vive en EE. UU. desde mayo.| Le gusta."),
        ("fr", "« Il pleut.| Rentrons ! », dit-elle.| « Oui. »| Ils rentrent."),
        ("zh", '她问："好吗？"|他说："好。|走吧。"|于是出发'),
        ("ja", "気温は３．５度だ．|「寒い。」と言った．|はい"),
        ("th", "ก" * 20 + " " + "ข" * 40 + "| " + "ค" * 10 + " ง"),
        ("ja", "今日は晴れです。|「本当？」|はい。"),
    ],
)
def test_sentence_ends(language, marked):
    expected = [sentence.strip() for sentence in marked.split("|")]
    assert sentences(marked.replace("|", ""), language) == expected


def test_a_plain_end_is_known_without_the_next_word():
    cutter = Auto().cutter(Language.from_code("en"))
    assert cutter.feed("It rains. ") == [" It", " rains.", End()]
    assert cutter.feed("Cats etc. ") == [" Cats", " etc."]
    assert cutter.feed("Dogs ") == [End(peeked=True), " Dogs"]


def test_an_empty_line_ends_a_sentence_and_a_wrapped_one_does_not():
    text = "A title\r\n \r\nThe first\r\nline goes on.\r\n\r\n\r\n"
    assert sentences([text]) == ["A title", "The first line goes on."]
    assert sentences([text], segmenter=Lines()) == [
        "A title",
        "",
        "The first",
        "line goes on.",
        "",
        "",
    ]


def test_a_long_stretch_is_cut_at_a_late_pause_or_at_the_limit():
    text = "a, b c d e f, g h i j k l m n o"
    cut = sentences([text], segmenter=Auto(max_words=8))
    assert cut == ["a, b c d e f,", "g h i j k l m n", "o"]
    assert list(map(len, sentences(["猫" * 30], "zh", Auto(max_words=4)))) == [12, 12, 6]
    assert list(map(len, items(["x" * (LONGEST_WORD + 5)])[:2])) == [LONGEST_WORD + 1, 6]


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("seed", range(10))
def test_nothing_is_lost_or_repeated_however_the_text_arrives(seed, language):
    chance = random.Random(seed)
    parts = [
        "word",
        "Dr.",
        "End.",
        "3.5",
        "etc.",
        "«",
        "»",
        "?",
        "猫",
        '"',
        "།",
        "。",
        "x" * 70,
        "\n",
        *"    ",
    ]
    text = "".join(chance.choices(parts, k=300))
    cuts = sorted(chance.choices(range(len(text)), k=80))
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    for segmenter in (Auto(max_words=7), Lines()):
        found = items(pieces, language, segmenter)
        assert found == items([text], language, segmenter)
        assert "".join(one.strip() for one in found if isinstance(one, str)) == "".join(
            text.split()
        )
