"""Revisable output: the tail, retranslation, and erasure."""

import json
import random
from pathlib import Path

import pytest

from simulmask import (
    Beam,
    HoldN,
    Logits,
    Offline,
    Read,
    Retranslate,
    Sample,
    Talk,
    Tentative,
    WaitK,
    Written,
    evaluate,
)
from simulmask.cli.terminal import TerminalDisplay
from simulmask.text.languages import Language
from simulmask.text.revisions import Screen, last_changes
from simulmask.text.segmenter import Auto
from simulmask.text.units import Unit
from tests.support.models import tiny
from tests.support.server import serving
from tests.support.tokenizers import ENGLISH, FRENCH

SETTINGS = [
    {"policy": WaitK(2)},
    {"policy": HoldN(1), "search": Sample(3)},
    {"policy": WaitK(1), "search": Beam(2), "logits": Logits(guidance_scale=1.5)},
]


def test_a_worked_example_of_erasure():
    screen, texts = (
        Screen(Unit.WORD),
        ["a b 3,", "a b 3,5", "a c 3,5 d", "a c 3,5 d", "a c", "a c e"],
    )
    revisions = [screen.show(text, read, 0) for read, text in enumerate(texts, start=1)]
    assert [one and one["erased"] for one in revisions] == [0, 0, 2, None, 2, 0]
    assert [one["delay"] for one in last_changes(filter(None, revisions), Unit.WORD)] == [1, 3, 6]


@pytest.mark.parametrize(
    ("name", "cache"), [("llama", "keep"), ("llama", "recompute"), ("t5", "auto")]
)
def test_a_tail_changes_nothing_that_is_written(name, cache):
    translator = tiny(name).wordy.translator(cache=cache, max_target_tokens=10)
    sentences = [(text[:24], own) for text, own in zip(ENGLISH, SETTINGS, strict=False)]
    plain, tailed = translator.translate(sentences), translator.translate(sentences, tail=1)
    assert [one.chunks for one in tailed] == [one.chunks for one in plain]
    for one, other in zip(tailed, plain, strict=True):
        assert one.computed_tokens > other.computed_tokens
        pairs = zip(one.last_changes, one.delays, strict=True)
        assert all(shown["delay"] <= written for shown, written in pairs)


@pytest.mark.parametrize("mask", [0, 3])
def test_retranslation_shows_the_offline_translation_of_each_prefix(mask):
    model, words, events = tiny("llama").wordy, ENGLISH[0].split()[:5], []
    translator = model.translator(cache="recompute", max_target_tokens=12)
    source = translator.setup.whole_source(" ".join(words), "")
    translator.open(source, policy=Retranslate(mask), on_event=events.append)
    while translator.step():
        pass
    prefixes = [" ".join(words[:count]) for count in range(1, 5)]
    tails = [one.text for one in events if isinstance(one, Tentative)]
    for tail, whole in zip(tails, translator.translate(prefixes, policy=Offline()), strict=False):
        assert whole.text.startswith(tail)
        assert (tail == whole.text) == (mask == 0 or not whole.text)
    assert any(tails[:4])
    assert {one.delay for one in events if isinstance(one, Written)} == {5}


def test_live_text_gets_a_tail_only_once_it_has_all_been_read():
    translator = tiny("llama").wordy.translator(max_target_tokens=12)
    talk = Talk(translator, policy=Offline(), tail=0)
    talk.feed("The house is ")
    assert [type(one) for one in talk.catch_up()] == [Read, Read, Read, Tentative]


@pytest.mark.parametrize("seed", range(3))
def test_words_that_overtake_a_tail_change_nothing_that_is_written(seed):
    translator, chance = tiny("llama").wordy.translator(cache="keep"), random.Random(seed)
    live = translator.open(policy=WaitK(2), tail=0)
    for word in ENGLISH[seed].split():
        live.source.feed(f"{word} ")
        for _ in range(chance.randrange(8)):
            translator.step()
    live.source.close()
    while translator.step():
        pass
    assert live.chunks == translator.translate([ENGLISH[seed]], policy=WaitK(2))[0].chunks


def test_a_run_logs_revisions_and_a_talk_has_the_erasure_of_its_lines(tmp_path):
    translator = tiny("llama").wordy.translator(cache="recompute", max_target_tokens=200)
    sources = ["The house is small.", "We like it."]
    lines, talk = (
        evaluate(
            translator,
            sources,
            FRENCH[:2],
            output_dir=tmp_path / name,
            policy=Retranslate(),
            **more,
        )
        for name, more in {"lines": {}, "talk": {"segmenter": Auto()}}.items()
    )
    erased = sum(one["erased"] for line in lines.logged for one in line.revisions)
    assert lines.scores["erasure"] == erased / sum(len(one.delays) for one in lines.logged) > 0
    assert talk.scores["erasure"] == lines.scores["erasure"]
    first, second = (one.delays for one in lines.logged)
    assert talk.logged[0].delays == [*first, *(4 + one for one in second)]


def test_the_commands(simulmask, small):
    run = "eval", *small, "data.limit=1", "output_dir=run"
    assert simulmask(*run, "tail=2").status == 0
    assert "erasure" in json.loads(Path("run/scores.json").read_text())
    assert "tail=2" in simulmask(*run).err
    assert "\ntail " in simulmask("trace", *small, "tail=0", stdin=b"Good day to you").out


def test_the_protocol_sends_tails_only_when_asked(small):
    with serving(*small) as site:
        for start, has_tails in [({}, False), ({"tail": 0}, True)]:
            with site.client() as client:
                client.send("start", **start)
                client.send("text", text="Good day ")
                replies = client.until("tail" if has_tails else "read") + client.finish()
            assert any(one["type"] == "tail" for one in replies) == has_tails


def test_the_terminal_dims_the_tail():
    display = TerminalDisplay(*map(Language.from_code, ["en", "de"]))
    display.write("Das")
    display.suggest(" Haus")
    *_, line = display._render().columns[1].cells
    assert (line.plain, line.spans[-1]) == ("Das Haus", (3, 8, "dim cyan"))
