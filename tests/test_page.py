"""The demo page and the report, in headless Chromium, against the real server and t5-small."""

import json
import os
import re
import shlex
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from simulmask.media import audio
from tests.support.server import serving
from tests.support.speech import RATE, TINY, needs_espeak, recording
from tests.test_flags import write_outputs
from tests.test_report import HOSTILE, WORDS, write_log

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or CHROMIUM set")
expect.set_options(timeout=120_000)  # only a failure takes this long


@pytest.fixture(scope="module")
def site():
    settings = "target_lang=de", "model.dtype=float32", f"speech.model={TINY}", "speech.step=3"
    with serving(*settings) as running:
        yield running


@contextmanager
def opened(url, *flags, **options):
    """Fails on any script error, dialog, or request that leaves the page's own origin."""
    trouble = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=list(flags))
        page = browser.new_page(**options)
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        own = url.partition("#")[0], "data:"
        page.on("request", lambda one: one.url.startswith(own) or trouble.append(one.url))
        page.goto(url)
        yield page
    assert trouble == []


def test_typing_grows_two_translations_that_can_be_explored_by_keyboard(site):
    with opened(site.url) as page:
        fast, slow = (page.locator(".panel").nth(index) for index in (0, 1))
        expect(page.locator("#source")).to_be_focused()
        page.keyboard.type("The house is very ")
        expect(fast.locator(".written span")).to_have_text(["Das", "Haus"])
        expect(slow.locator(".read")).to_have_text("The house is very")
        expect(slow.locator(".written span")).to_have_count(0)
        expect(fast.locator(".lag")).to_have_text("3.0")
        page.keyboard.type("small.\n")
        for panel, delays in [(fast, "3, 4, 5, 5, 5"), (slow, "5, 5, 5, 5, 5")]:
            expect(panel.locator(".written")).to_have_text("Das Haus ist sehr klein.")
            label = f"Source words read for each chunk: {delays}"
            expect(panel.locator("svg")).to_have_attribute("aria-label", label)
        assert fast.locator(".cross").count() == int(fast.locator(".backtracks").inner_text()) == 2

        while not page.evaluate("document.activeElement.matches('.transcript')"):
            page.keyboard.press("Tab")
        page.keyboard.press("Home")
        page.keyboard.press("ArrowRight")
        expect(fast.locator(".written .chosen")).to_have_text("Haus")
        expect(fast.locator(".seen")).to_have_text(["The", "house", "is", "very"])

        slow.get_by_label("k", exact=True).fill("2")
        page.keyboard.press("Enter")
        expect(slow.locator(".written span").first).to_have_attribute(
            "title", "After 2 source words"
        )
        slow.get_by_label("k", exact=True).fill("0")
        page.keyboard.press("Enter")
        expect(slow.locator(".problem")).to_contain_text("k must be a whole number")


def test_each_panel_has_a_search_and_a_language_of_its_own(site):
    starts = []
    with opened(site.url) as page:
        page.on("websocket", lambda link: link.on("framesent", lambda data: starts.append(data)))
        greedy, beam = (page.locator(".panel").nth(index) for index in (0, 1))
        page.locator("#source").fill("The house is very small.\n")
        beam.get_by_label("Search").select_option("beam")
        languages = greedy.get_by_label("Target language")
        expect(languages.locator("option")).to_have_text(["German", "French", "Romanian"])
        languages.select_option("French")
        expect(beam.locator(".written")).to_have_text("Das Haus ist sehr klein.")
        expect(greedy.locator(".written[lang=fr]")).to_have_text("La maison est très petite.")
        expect(greedy.get_by_label("Search")).to_have_value("greedy")
        beam.get_by_label("beam_size").fill("9")
        page.keyboard.press("Enter")
        expect(beam.locator(".problem")).to_contain_text("beam_size must be at most 8")
    assert sum('"search":{"name":"beam","beam_size":4}' in one for one in starts) == 1


def paste(page, text):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.keyboard.press("ControlOrMeta+v")


def first_panel(page):
    page.get_by_label("Compare two policies").uncheck()
    page.locator("#source").focus()
    return page.locator(".panel").first


def test_the_box_is_an_ordinary_one_and_the_lag_is_that_of_the_whole_text(site):
    with opened(site.url) as page:
        box, panels = page.locator("#source"), page.locator(".panel")
        expect(box).to_be_focused()
        paste(page, text := "The house is\nvery small. Thanks!")
        for panel in panels.all():
            expect(panel.locator(".read")).to_have_text(["The house is very small.", "Thanks!"])
            expect(panel.locator(".written").last).to_contain_text("Dank")
        # Wait-3 lags 3, 3 and 3 in the first sentence, wait-7 lags 5, and both 1 in the second.
        expect(panels.locator(".lag")).to_have_text(["2.5", "3.0"])
        box.evaluate("box => box.setSelectionRange(4, 4)")
        paste(page, "old ")
        expect(panels.first.locator(".read")).to_have_text([re.compile("old house"), "Thanks!"])
        assert box.evaluate("box => box.selectionStart") == 8
        page.keyboard.press("ControlOrMeta+z")
        expect(box).to_have_value(text)


def test_an_edit_redoes_its_own_sentence_and_an_open_one_can_be_finished(site):
    sent = []
    with opened(site.url) as page:
        page.on("websocket", lambda link: link.on("framesent", lambda data: sent.append(data)))
        panel, finish = first_panel(page), page.get_by_role("button", name="Finish the sentence")
        page.keyboard.type("Good night. ")
        expect(panel.locator(".written")).to_have_text("Gute Nacht.")
        expect(finish).to_be_hidden()
        page.keyboard.type("The house is ")
        expect(panel.locator(".written").last).to_contain_text("Das")
        sent.clear()
        page.keyboard.press("Backspace")
        page.keyboard.type(" small")
        finish.click()
        expect(panel.locator(".written")).to_have_text(["Gute Nacht.", re.compile("ist klein")])
        expect(finish).to_be_hidden()
    texts = (json.loads(one).get("text", "") for one in sent)
    assert "".join(texts).split() == ["The", "house", "is", "small"]


LONG = "The old man and the young woman, who live in the big house near the river, " * 3
SHOWS = """(element) => {
  const { left, right, top, bottom } = [...element.getClientRects()].at(-1);
  return document.elementFromPoint((left + right) / 2, (top + bottom) / 2) === element;
}"""


def until_shown(page, word):
    page.wait_for_function(SHOWS, arg=word.element_handle())


def test_a_tap_marks_that_word_and_brings_its_source_into_view(site):
    with opened(site.url, viewport={"width": 360, "height": 1400}, has_touch=True) as page:
        panel = first_panel(page)
        page.locator("#source").fill(f"{LONG} sing. Thanks!\n\n")
        expect(panel.locator(".written").last).to_contain_text("Dank")
        words = panel.locator(".written").first.locator("span")
        for word in (words.last, words.nth(1)):
            word.evaluate("word => word.scrollIntoView({ block: 'nearest' })")
            word.tap()
            expect(word).to_have_class("chosen")
            until_shown(page, panel.locator(".seen").last)
        expect(panel.locator(".seen")).to_have_text(["The", "old", "man", "and"])


def test_a_panel_follows_under_a_resting_mouse(site):
    with opened(site.url) as page:
        panel = first_panel(page)
        page.keyboard.insert_text("Good night. ")
        panel.locator(".written span").first.hover()
        expect(panel.locator(".written .chosen")).to_have_text("Gute")
        page.keyboard.insert_text("Good night. " * 5 + "Thanks! ")
        until_shown(page, panel.locator(".written span", has_text="Dank"))


def test_the_page_outlives_an_idle_connection_and_its_server(small):
    with ExitStack() as first:
        site = first.enter_context(serving(*small, "target_lang=fr", "limits.idle_seconds=2"))
        with opened(site.url) as page:
            panel = first_panel(page)
            page.keyboard.insert_text("Good night. ")
            expect(page.locator("#trouble")).to_contain_text("nothing was sent for 2 seconds")
            kept = panel.locator(".sentence").first.element_handle()
            page.keyboard.insert_text("Thanks. ")
            expect(panel.locator(".read")).to_have_text(["Good night.", "Thanks."])
            assert kept.evaluate("sentence => sentence.isConnected")
            first.close()
            with serving(*small, "target_lang=de", port=site.port):
                page.get_by_role("button", name="Connect again").click()
                expect(page.locator("#pair")).to_have_text("English → German")
                expect(panel.locator(".written[lang=de]")).to_have_count(2)


def test_with_context_an_edit_goes_back_only_to_its_sentence(small):
    def note(data):
        if (message := json.loads(data))["type"] == "start":
            earlier.append(message.get("earlier", []))

    def edit(*sentences):
        page.locator("#source").fill("".join(f"{one}\n\n" for one in sentences))
        expect(panel.locator(".read")).to_have_text(list(sentences))
        expect(panel.locator(".written del")).to_have_count(0)  # all are finished
        written = map(str.strip, panel.locator(".written").all_text_contents())
        return list(map(list, zip(sentences, written, strict=True)))

    earlier, long = [], "The house is small. It is old. We like it."
    settings = "segment=lines", "segment.context=2", "logits.processors=[tests.test_context.brief]"
    with ExitStack() as stack:
        site = stack.enter_context(serving(*small, *settings))
        page = stack.enter_context(opened(site.url))
        page.on("websocket", lambda link: link.on("framesent", note))
        panel, opening = first_panel(page), ("Good night.", "Thank you.", "It is small.")
        pairs = edit(*opening, "Hello.")
        kept = panel.locator(".sentence").nth(2).element_handle()
        edit(*opening, "Good morning.")
        assert kept.evaluate("sentence => sentence.isConnected")
        assert earlier == [[], pairs[1:3]]

        pairs = edit(opening[0], long, "Thank you.", "Hello.")
        expect(panel.locator(".note")).to_have_text(["Cut off by the cap on length."])
        pairs = edit(opening[0], long, "Thank you.", "Good morning.")
        assert earlier[2:] == [pairs[:1], pairs[2:3]]

        for connection in list(site.server.server_state.connections):
            connection.loop.call_soon_threadsafe(connection.transport.close)
        expect(page.locator("#trouble")).to_contain_text("The connection is lost")
        edit(opening[0], long, "Thank you.", "Good morning.", "Hello.")
        assert earlier[4:] == [pairs[2:]]
        expect(panel.locator(".problem")).to_be_empty()


def test_markup_stays_text_on_a_narrow_dark_screen(site):
    markup = '<img src=x onerror="alert(1)"> <b>bold</b> &amp; </textarea>'
    with opened(site.url, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        page.locator("#source").fill(f"{markup}\n\nשלום עולם\n\n")
        lines = page.locator(".panel").first.locator(".read")
        expect(lines).to_have_text([markup, "שלום עולם"])
        assert page.locator("main img, main b").count() == 0
        expect(lines.last).to_have_css("direction", "rtl")
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_replay_with_a_token_until_the_connection_is_lost(small):
    with serving(*small, "token='a b+c'") as site, opened(site.url) as page:
        expect(page.locator("#trouble")).to_contain_text("token")
        page.goto(f"{site.url}#token=a%20b+c")
        page.get_by_role("button", name="Replay a sample").click()
        expect(page.locator(".written span").first).to_be_attached()
        expect(page.locator("#trouble")).to_be_hidden()
        site.server.should_exit = True
        expect(page.locator("#trouble")).to_contain_text("The connection is lost")


def fake_microphone(path):
    """Chromium's flags. It plays the file at its true pace."""
    return (
        *("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"),
        f"--use-file-for-fake-audio-capture={path}",
    )


@needs_espeak
@pytest.mark.slow
def test_the_microphone(site, tmp_path):
    soundfile.write(
        path := tmp_path / "voice.wav", recording(1, "The house is very small.", 2), RATE
    )
    listening = []
    with opened(site.url, *fake_microphone(path)) as page:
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
def test_the_translation_is_shown_while_the_voice_goes_on(request, tmp_path):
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
        page = stack.enter_context(opened(site.url, *fake_microphone(f"{path}%noloop")))
        played, panel = Played(page), page.locator(".panel").first
        page.locator("#microphone").click()
        words = panel.locator(".written span")
        expect(words.first).to_be_visible()
        until_shown(page, words.last)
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


def test_the_report_draws_its_sentences_as_text(simulmask):
    write_log("runs/a", 1, 5, source=HOSTILE)
    write_log("runs/b", 3, 7, source=HOSTILE)
    assert simulmask("report", "runs=runs").status == 0
    with opened(Path("runs/report.html").resolve().as_uri()) as page:
        expect(page.locator("body")).to_contain_text(HOSTILE, use_inner_text=True)
        expect(page.locator("svg", has_text="trois")).to_have_count(2)


def test_the_report_lists_and_sorts_sentences_by_their_flags(simulmask):
    source, good = "We sold 40 old houses there.", "Nous y avons vendu 40 vieilles maisons."
    outputs = [good, good.replace("40", "des"), good, "Oui.", good, source]
    write_outputs("runs/a", source, outputs)
    assert simulmask("report", "runs=runs", "target_lang=fr", "browse=4").status == 0
    with opened(Path("runs/report.html").resolve().as_uri()) as page:

        def assert_shows(place, number, flags):
            expect(page.locator("output")).to_have_text(place)
            expect(page.locator(".browser dt").first).to_have_text(f"Source {number}")
            expect(page.locator("mark")).to_have_text(flags)

        assert_shows("1 of 5", 1, [])
        page.select_option("[name=order]", "flags")
        assert_shows("1 of 5", 4, ["short", "number"])
        page.select_option("[name=flag]", "any")
        page.click("[name=next]")
        assert_shows("2 of 3", 2, ["number"])
        page.select_option("[name=flag]", "copy")
        assert_shows("1 of 1", 6, ["copy"])
        page.select_option("[name=flag]", "loop")
        expect(page.locator("output")).to_have_text("no match")


def test_the_report_is_whole_on_a_phone_and_on_paper(simulmask):
    for k in (1, 3):
        write_log(f"runs/{'基线 a_long_name_' * 6}k{k}", k, 4 + k, computed_tokens=9)
    assert simulmask("report", "runs=runs", "source_rate=150").status == 0
    url = Path("runs/report.html").resolve().as_uri()
    with opened(url, viewport={"width": 360, "height": 700}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        widths = [one.bounding_box()["width"] for one in page.locator("img").all()]
        assert [width > 320 for width in widths] == [True, True]
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 700, "height": 700})  # A4, upright
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
        expect(page.locator(".scroll").first).to_have_css("overflow-x", "visible")


def test_the_report_shows_a_talks_own_metrics_and_words_outside_their_line(simulmask):
    segments = [{"span": [at, at + 5], "references": [" ".join(WORDS[at:][:5])]} for at in (0, 5)]
    write_log("runs/talk", 3, 10, sentences=1, segments=segments)
    assert simulmask("report", "runs=runs").status == 0
    with opened(Path("runs/report.html").resolve().as_uri()) as page:
        expect(page.locator("thead").first).to_contain_text(re.compile("StreamLAAL.*LongYAAL"))
        expect(page.locator(".paths text", has_text="(after)")).to_have_count(1)
        widths = [float(one.get_attribute("width")) for one in page.locator(".paths rect").all()]
        assert widths == pytest.approx([16 * columns for columns in (3, 4, 5, 6, 6)])
