"""The seam of recognisers: the rules that commit words, and one step for all recordings."""

from dataclasses import dataclass
from math import inf
from threading import Event
from typing import ClassVar

import numpy as np
import pytest

from simulmask import Listener, Moment, Recogniser, Recording, TimedText
from simulmask.media.audio import RATE
from simulmask.speech.committing import Agreement, Committer, Hypothesis, Margin
from simulmask.speech.stepping import SteppedRecogniser
from simulmask.text.languages import Language
from tests.support.runs import PATIENCE
from tests.support.server import serving


def committed(rule, *steps):
    """A step is the seconds heard, and words as `text@start`. Each word lasts 0.2 seconds."""
    committer, results = Committer(rule), []
    for heard, line in steps:
        pairs = (word.split("@") for word in line.split())
        words = [TimedText(text, Moment(float(at), float(at) + 0.2)) for text, at in pairs]
        results.append(" ".join(word.text for word in committer.commit(Hypothesis(words, heard))))
    return results


def test_a_margin_holds_back_the_newest_words():
    steps = (1, "We@0 met@0.3 he@0.7"), (2, "We@0 met@0.3 here@0.7 to@1.7"), (inf, "today.@1.7")
    assert committed(Margin(0.4), *steps) == ["We met", "here", "today."]


def test_a_last_word_waits_a_little_for_its_punctuation_but_not_for_ever():
    assert committed(Margin(0.4), (1, "Yes@0.3"), (1.2, "Yes.@0.3")) == ["", "Yes."]
    assert committed(Margin(0.4), (1, "Yes@0.3"), (2, "Yes@0.3")) == ["", "Yes"]


def test_agreement_is_loose_in_text_and_time():
    first = 1, "the@0 color@0.3 red@0.6"
    assert (
        committed(Agreement(4), first, (2, "The@0.1 colour,@0.4 was@0.6 a@1"))[1] == "The colour,"
    )
    assert committed(Agreement(4), first, (2, "the@0 color@0.9 red@1.3 a@1.6"))[1] == "the"
    assert committed(Agreement(4), first, first)[1] == "the color"


@pytest.mark.parametrize(
    ("later", "new"),
    [
        ("dial@0 seven@0.55 now@0.8", "now"),  # it has moved
        ("dial@0.5 seven@0.9 now@1.2", "now"),  # both were given early
        ("dial@0 7@0.35 now@0.8", "now"),  # it is spelt otherwise
        ("dial@0 7@0.6 now@0.9", "now"),  # and has moved too
        ("dial@0 seven@0.3 seven@0.55", "seven"),  # it was said twice
        ("ial@0.1 a@0.2 seven@0.3 now@0.8", "now"),  # earlier words have changed
        ("now@0.8", "now"),
    ],
)
def test_no_word_comes_twice_and_none_is_lost(later, new):
    assert committed(Margin(0), (1, "dial@0 seven@0.3"), (inf, later)) == ["dial seven", new]


@dataclass(frozen=True, kw_only=True)
class Lengths(SteppedRecogniser):
    """Its word for a step is the length of the new sound."""

    steps: ClassVar[list] = []
    entered, may_go = Event(), Event()

    def new_memory(self, language):
        return []

    def hear(self, sounds):
        self.steps.append([len(sound.samples) / RATE for sound in sounds])
        self.entered.set()
        assert self.may_go.wait(PATIENCE)
        for (memory, samples, _), seconds in zip(sounds, self.steps[-1], strict=True):
            start = memory[-1].moment.end if memory else 0
            memory += [TimedText(f"{seconds:g}.", Moment(start, start + seconds))] * bool(
                len(samples)
            )
        return [sound.memory for sound in sounds]


@pytest.fixture(autouse=True)
def fresh_lengths():
    for part in Lengths.steps, Lengths.entered, Lengths.may_go:
        part.clear()


def test_a_step_takes_all_that_has_arrived_from_those_that_are_due():
    Lengths.may_go.set()
    recogniser = Lengths(margin=0)
    listeners = [recogniser.listener(Recording(Language.from_code("en"))) for _ in range(3)]
    sounds = [np.zeros(int(seconds * RATE), np.float32) for seconds in (0.5, 7, 40)]
    words = recogniser.feed_all(list(zip(listeners, sounds, strict=True)))
    assert [[word.text for word in each] for each in words] == [[], ["7. "], ["30. ", "10. "]]
    assert Lengths.steps == [[7, 30], [10]]
    assert listeners[0].close() == [TimedText("0.5. ", Moment(0, 0.5))]


def say(client, seconds):
    for _ in range(seconds):
        client.link.send(bytes(2 * RATE))
    client.send("text", text="")  # its refusal shows that the sound has arrived
    client.error()


def words_of(client):
    return [reply["text"] for reply in client.finish() if reply["type"] == "word"]


def test_the_server_hears_its_waiting_microphones_in_one_step(small):
    with (
        serving(*small, "recogniser=custom", f"recogniser._target_={__name__}.Lengths") as site,
        site.client("listen") as first,
        site.client("listen") as second,
    ):
        with site.client("listen") as leaver:
            for client in first, second, leaver:
                client.until("ready")
            say(leaver, 1)
            assert Lengths.entered.wait(PATIENCE)
            say(first, 9)
            say(second, 2)
        Lengths.may_go.set()
        assert (words_of(first), words_of(second)) == (["9."], ["2."])
    assert sorted(Lengths.steps[1]) == [2, 9]


class Fussy(Recogniser, Listener):
    """A user's own, which knows nothing of batches, and fails on anything but silence."""

    def listener(self, recording):
        return self

    def feed(self, samples):
        assert not samples.any()
        return []

    def close(self):
        return [TimedText("quiet ")]


def test_a_listener_that_fails_ends_only_its_own_microphone(small):
    with (
        serving(*small, "recogniser=custom", f"recogniser._target_={__name__}.Fussy") as site,
        site.client("listen") as quiet,
        site.client("listen") as loud,
    ):
        say(quiet, 1)
        loud.link.send(b"ab" * RATE)
        assert loud.error()["code"] == "failed"
        assert words_of(quiet) == ["quiet"]
