"""Nothing that was said is lost around t5-small, and nothing is invented."""

import json
import re

import pytest

from simulmask import (
    Auto,
    Beam,
    Confidence,
    Finished,
    HoldN,
    LocalAgreement,
    Offline,
    Talk,
    Translator,
    WaitK,
    evaluate,
)
from simulmask.text.timed import Moment, TimedText
from tests.support.server import chunks, serving

SENTENCES = ["Stop!", "The road is closed.", "Is there another way?"]
LINE = " ".join(SENTENCES)
RUN_ON = (
    "hello and welcome to our small museum we opened it ten years ago and it has grown every year "
    "the first room shows old maps of the river and the second room has paintings by local people "
    "there is a cafe on the roof but it closes at five so if you want a coffee you should go there "
    "soon"
)


@pytest.fixture(scope="module")
def t5():
    return Translator.from_pretrained("google-t5/t5-small", target_lang="fr", dtype="float32")


def one(translator, source, **settings):
    return translator.translate([source], **settings)[0]


@pytest.mark.parametrize("settings", [{}, {"search": Beam(2)}, {"policy": LocalAgreement()}])
def test_a_line_is_its_sentences_translated_apart_with_delays_over_the_line(t5, settings):
    line, parts = one(t5, LINE, **settings), t5.translate(SENTENCES, **settings)
    assert line.text == " ".join(part.text for part in parts)
    starts = zip([0, 1, 5], parts, strict=True)
    assert line.delays == [start + delay for start, part in starts for delay in part.delays]
    assert line.computed_tokens == sum(part.computed_tokens for part in parts)
    assert (line.source_length, line.protections["sentences"]) == (9, 2)


def test_the_bare_model_stops_after_the_first_sentence(t5):
    bare = one(t5, "Run! Close the door.", protect=False, policy=Offline())
    assert ("porte" in bare.text, bare.protections) == (False, {})
    protected = one(t5, "Run! Close the door.", policy=Offline())
    assert "porte" in protected.text
    assert set(protected.delays) == {4}  # offline still reads everything first


def test_an_end_that_only_the_next_word_shows_costs_that_word(t5):
    result = one(t5, "We sell tea, coffee etc. They are cheap.", policy=WaitK(9))
    assert set(result.delays) == {6, 8}


def test_a_tail_runs_on_from_the_sentences_before(t5):
    shown = one(t5, LINE, tail=0)
    assert (shown.text, shown.delays) == (one(t5, LINE).text, one(t5, LINE).delays)
    assert len(shown.last_changes) == len(shown.text.split())


def test_a_cap_holds_for_the_whole_line(t5):
    whole, result = one(t5, LINE), one(t5, LINE, max_target_tokens=8)
    assert result.capped
    assert whole.text.startswith(result.text)
    assert len(t5.setup.vocabulary.encode(f" {result.text}")) == 8


@pytest.mark.parametrize("target_lang", ["fr", "de"])
@pytest.mark.parametrize(
    ("source", "term"),
    [
        ("Wait for ¾ of an hour.", "¾"),
        ("We need 2½ litres of water.", "½"),
        ("The sample has 10⁹ cells.", "10⁹"),
        ("The room has 20 m² of space.", "m²"),
        ("The fibre is 8 µm thick.", "8 µm"),
        ("The night was cold, at −12 degrees.", "−12"),
        ("The error is < 3 percent.", "<"),
        ("The ticket costs ¥900 at the station.", "¥"),
        ("She lives in Wrocław with João.", "Wrocław"),
        ("She lives in Wrocław with João.", "João"),
        ("We won the match 🏆 and went home.", "🏆"),
        ("Good night 👩‍🚀", "👩‍🚀"),
        ("The sign says 出口 in red.", "出口"),
    ],
)
def test_what_the_tokenizer_lacks_or_folds_comes_through_once(t5, source, term, target_lang):
    result = one(t5, source, target_lang=target_lang)
    assert result.text.count(term) == 1
    assert (result.unwritable_tokens, "\ufffc" in result.text) == (0, False)
    assert term not in one(t5, source, target_lang=target_lang, protect=False).text


@pytest.mark.parametrize(
    ("source", "target_lang", "word"),
    [
        ("We are at home at Christmas.", "fr", "Noël"),
        ("At the end of the day, we rest.", "fr", "À la"),
        ("The doctors are very tired.", "de", "Ärzte"),
        ("The oil is expensive.", "de", "Öl"),
    ],
)
def test_a_word_that_the_model_cannot_spell_is_written_whole(t5, source, target_lang, word):
    result = one(t5, source, target_lang=target_lang)
    assert word in result.text
    assert result.protections["spelling"] == 1


@pytest.mark.parametrize("line", ["🎉🎉", "* * *", "…"])
def test_a_line_with_nothing_to_translate_is_copied(t5, line):
    result = one(t5, line, policy=WaitK(1))
    assert (result.text, result.computed_tokens) == (line, 0)


@pytest.mark.parametrize("policy", [WaitK(3), Offline()])
@pytest.mark.parametrize(
    "source",
    [
        "The children don't want to leave the garden before dinner.",
        "On Monday the BBC and NASA showed the film in London, and the US paid for it.",
        "If a man is late, he waits for the 10th train.",
        "I think that John's car is in the street and that he will come back soon with his dog.",
        "Help!",
    ],
)
def test_capitals_are_translated_as_ordinary_case(t5, source, policy):
    shouted, ordinary = t5.translate([source.upper(), source], policy=policy)
    assert (shouted.text, shouted.delays) == (ordinary.text, ordinary.delays)
    assert shouted.protections["capitals"] == 1


def test_acronyms_in_a_row_stay(t5):
    result = one(t5, "CAS-Multi has BLEU, ROUGE, METEOR and RoBERTa LARGE scores.")
    assert "capitals" not in result.protections


def test_a_long_sentence_that_is_written_out_is_not_cut(t5):
    long = f"So {' '.join(RUN_ON.split()[:42])}."
    assert "clauses" not in one(t5, long, policy=Offline()).protections


def test_an_acronym_that_opens_a_sentence_stays_and_costs_a_word(t5):
    result = one(t5, "WHO doctors arrived today.", policy=WaitK(1))
    assert ("capitals" in result.protections, result.delays[0]) == (False, 2)
    assert "OMS" in result.text


@pytest.mark.parametrize("settings", [{}, {"search": Beam(3)}, {"policy": HoldN(1)}])
@pytest.mark.parametrize("source", ["No no no no.", "ha ha ha ha ha ha", "Uh, um, well, uh, so."])
def test_a_stammer_is_about_as_long_as_its_source(t5, source, settings):
    result = one(t5, source, **settings)
    assert not result.capped
    assert 2 <= len(result.text.split()) <= 2 * len(source.split())


def test_what_the_source_repeats_is_repeated(t5):
    assert one(t5, "Yes, yes, yes, yes.").text.lower() == "oui, oui, oui, oui."


def test_text_without_punctuation_keeps_its_clauses(t5):
    done = [event for event in Talk(t5).follow([RUN_ON]) if isinstance(event, Finished)]
    assert " ".join(sentence.source for sentence in done) == RUN_ON
    assert min(len(sentence.words) for sentence in done) >= 3
    in_a_line = one(t5, RUN_ON)
    assert in_a_line.text == " ".join(sentence.translation.text for sentence in done)
    assert in_a_line.protections["clauses"] == len(done) - 1 > 1
    for word in ("musée", "dix ans", "cartes", "peintures", "toit", "cinq", "bientôt"):
        assert word in in_a_line.text


def spoken(text):
    """`|` is a second of silence. A word's space goes before it, as Whisper has it."""
    clock = 0
    for word in text.split():
        clock += 1 if word == "|" else 0.3
        yield from [TimedText(f" {word}", Moment(clock - 0.3, clock))] * (word != "|")


@pytest.mark.parametrize(
    ("text", "protect", "sentences"),
    [
        ("good evening | it is late", True, ["good evening", "it is late"]),
        ("good evening | it is late", False, ["good evening it is late"]),
        ("Good evening | my friends.", True, ["Good evening my friends."]),
    ],
)
def test_a_pause_ends_a_sentence_that_no_punctuation_will(t5, text, protect, sentences):
    events = Talk(t5, protect=protect).follow(spoken(text))
    assert [event.source for event in events if isinstance(event, Finished)] == sentences


def test_timestamps_show_pauses_to_eval(simulmask, tmp_path, t5):
    (tmp_path / "talk.en").write_text("good evening it is late\n")
    (tmp_path / "talk.times").write_text("0.4 0.8 2.5 2.7 3.0\n")
    settings = "data.source=talk.en data.timestamps=talk.times segment=auto model.dtype=float32"
    assert simulmask("eval", *settings.split(), "output_dir=run").status == 0
    logged = json.loads((tmp_path / "run/instances.log").read_text())
    parts = t5.translate(["good evening", "it is late"])
    assert logged["prediction"] == " ".join(part.text for part in parts)


def test_a_word_that_an_end_token_closed_stays_that_word(t5):
    source, policy = "A boy is feeding the ducks.", Confidence(min_lag=1)
    bare, kept = (one(t5, source, policy=policy, protect=protect) for protect in (False, True))
    assert re.fullmatch(r"\w+", bare.chunks[0].text + bare.chunks[1].text)
    assert kept.chunks[0] == bare.chunks[0]
    assert kept.chunks[1].text.startswith(" ")
    assert kept.protections["whole_words"] == 1


def test_every_way_in_gives_the_same(t5, simulmask, tmp_path):
    lines = [LINE, "IT WEIGHS 5 KG.", "It is −7 in Łeba 🙂", "No no no no no no."]
    expected = t5.translate(lines)
    texts = [result.text for result in expected]
    assert ["".join(chunk.text for chunk in t5.stream(line.split())) for line in lines] == texts
    typed = "".join(f"{line}\n" for line in lines)
    assert (
        simulmask("translate", "model.dtype=float32", stdin=typed.encode()).out.splitlines()
        == texts
    )
    run = evaluate(t5, lines, output_dir=tmp_path / "run")
    assert [line.prediction for line in run.sentences] == texts
    counts = json.loads((tmp_path / "run/scores.json").read_text())["protections"]
    assert counts == {name: sum(r.protections.get(name, 0) for r in expected) for name in counts}
    assert min(counts[name] for name in ("sentences", "capitals", "characters", "loops")) > 0
    talk = evaluate(t5, [LINE, "IT IS LATE."], segmenter=Auto(), output_dir=tmp_path / "talk")
    assert talk.logged[0].protections["capitals"] == 1


def test_the_server_protects_unless_a_client_says_not_to(t5):
    with serving("target_lang=fr") as server:
        for protect in (True, False):
            with server.client() as client:
                client.send("start", segment="lines", protect=protect)
                client.send("text", text="Run! It is −7 degrees.\n")
                text = "".join(text for text, *_ in chunks(client.finish()))
            assert text == one(t5, "Run! It is −7 degrees.", protect=protect).text
