"""The microphone, with Whisper. Only Chromium can take a file for one."""

import json
import os
import re
import shlex
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from simulmask.media import audio
from tests.support.browsers import (
    launched,
    opened,
    until_shown,
)
from tests.support.server import serving
from tests.support.speech import RATE, TINY, needs_espeak, recording


@pytest.fixture(scope="module")
def site():
    settings = "target_lang=de", "model.dtype=float32", f"speech.model={TINY}", "speech.step=3"
    with serving(*settings) as running:
        yield running


def with_microphone(playwright, path):
    """It plays the file at its true pace."""
    return launched(
        playwright,
        "chromium",
        *("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"),
        f"--use-file-for-fake-audio-capture={path}",
    )


@needs_espeak
@pytest.mark.slow
def test_the_microphone(playwright, site, tmp_path):
    soundfile.write(
        path := tmp_path / "voice.wav", recording(1, "The house is very small.", 2), RATE
    )
    listening = []
    with with_microphone(playwright, path) as browser, opened(browser, site.url) as page:
        page.on("websocket", lambda link: "listen" in link.url and listening.append(link))
        box, microphone = page.locator("#source"), page.locator("#microphone")
        for interruption, left in [("Clear", "^$"), ("Replay a sample", "^(?!.*very small)")]:
            microphone.click()
            expect(page.locator("#hint")).to_have_text("Listening.")
            page.get_by_role("button", name=interruption).click()
            expect(microphone).to_have_text("Microphone")
            expect(box).to_have_value(re.compile(left))
        page.get_by_role("button", name="Clear").click()
        box.fill("Well,")
        microphone.click()
        expect(page.locator(".transcript").first).to_contain_text("sehr klein")
        assert re.match("Well, .*very small", box.input_value())
        assert [link.is_closed() for link in listening] == [True, True, False]
        page.get_by_role("button", name="Stop the microphone").click()
        expect(page.locator("#microphone")).to_have_text("Microphone")
        expect(page.locator("#trouble")).to_be_hidden()


class Played:
    """What a page has sent: the seconds of sound, and the pause that it gave with each text."""

    def __init__(self, page):
        self.seconds, self.pauses = 0.0, []
        page.on("websocket", self._follow)

    def _follow(self, link):
        def count(data):
            if isinstance(data, bytes):
                self.seconds += len(data) / 2 / int(re.search(r"rate=(\d+)", link.url)[1])
            elif (message := json.loads(data))["type"] == "text":
                self.pauses.append(message.get("pause_ms"))

        link.on("framesent", count)


@needs_espeak
@pytest.mark.slow
def test_the_translation_is_shown_while_the_voice_goes_on(playwright, request, tmp_path):
    """`VOICE` may name a recording, and `VOICE_SETTINGS` the server's. Then -s shows the times."""
    if real := os.environ.get("VOICE"):
        sound, rate = np.concatenate(list(audio.audio_blocks(real, 60))), audio.RATE
    else:  # it outlasts the slowest machine's start, but a quick one need not wait for its end
        sound, rate = np.tile(recording("The house is very small.", 1.5), 40), RATE
    soundfile.write(path := tmp_path / "voice.wav", sound, rate)
    seconds = len(sound) / rate
    with ExitStack() as stack:
        own = serving(*shlex.split(os.environ.get("VOICE_SETTINGS", "")))
        site = stack.enter_context(own) if real else request.getfixturevalue("site")
        with site.client("listen") as client:
            client.until("ready")  # the recogniser has loaded
        browser = stack.enter_context(with_microphone(playwright, f"{path}%noloop"))
        page = stack.enter_context(opened(browser, site.url))
        played, panel = Played(page), page.locator(".panel").first
        page.locator("#microphone").click()
        words = panel.locator(".written span")
        expect(words.first).to_be_visible()
        until_shown(words.last)
        expect(words.nth(words.count() + 3)).to_be_attached()
        assert 0 < played.seconds < seconds
        assert played.pauses[-1] is not None
        expect(page.locator("#hint")).to_have_text("Listening.")
        while real and played.seconds < seconds:
            print(f"{words.count()} words after {played.seconds:.1f} s")
            page.wait_for_timeout(2000)
        page.get_by_role("button", name="Stop the microphone").click()
        expect(page.locator("#source")).to_have_value(re.compile(r"\n\n$"))
        expect(page.locator("#trouble")).to_be_hidden()
        print(page.locator("#source").input_value(), panel.locator(".written").all_inner_texts())
