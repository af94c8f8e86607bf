"""The demo page and the report, in headless Chromium, against the real server and t5-small."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from tests.support.server import serving
from tests.support.speech import RATE, TINY, needs_espeak, recording
from tests.test_report import HOSTILE, write_log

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


def test_each_panel_has_a_search_of_its_own(site):
    starts = []
    with opened(site.url) as page:
        page.on("websocket", lambda link: link.on("framesent", lambda data: starts.append(data)))
        greedy, beam = (page.locator(".panel").nth(index) for index in (0, 1))
        page.locator("#source").fill("The house is very small.\n")
        beam.get_by_label("Search").select_option("beam")
        for panel in (greedy, beam):
            expect(panel.locator(".written")).to_have_text("Das Haus ist sehr klein.")
        expect(greedy.get_by_label("Search")).to_have_value("greedy")
    assert sum('"search":{"name":"beam"}' in one for one in starts) == 1


def test_markup_stays_text_on_a_narrow_dark_screen(site):
    markup = '<img src=x onerror="alert(1)"> <b>bold</b> &amp; </textarea>'
    with opened(site.url, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        page.locator("#source").fill(f"{markup}\nשלום עולם\n")
        lines = page.locator(".panel").first.locator(".read")
        expect(lines).to_have_text([markup, "שלום עולם"])
        assert page.locator("main img, main b").count() == 0
        expect(lines.last).to_have_css("direction", "rtl")
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_replay_with_a_token_until_the_connection_is_lost(small):
    with serving(*small, "token=a b") as site, opened(site.url) as page:
        expect(page.locator("#trouble")).to_contain_text("token")
        page.goto(f"{site.url}#token=a%20b")
        page.get_by_role("button", name="Replay a sample").click()
        expect(page.locator(".written span").first).to_be_attached()
        expect(page.locator("#trouble")).to_be_hidden()
        site.server.should_exit = True
        expect(page.locator("#trouble")).to_contain_text("The connection is lost")


@needs_espeak
@pytest.mark.slow
def test_the_microphone(site, tmp_path):
    soundfile.write(
        path := tmp_path / "voice.wav", recording(1, "The house is very small.", 2), RATE
    )
    flags = (
        *("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"),
        f"--use-file-for-fake-audio-capture={path}",
    )
    with opened(site.url, *flags) as page:
        page.get_by_role("button", name="Microphone").click()
        expect(page.locator(".transcript").first).to_contain_text("sehr klein")
        assert "very small" in page.locator("#source").input_value()
        page.get_by_role("button", name="Stop the microphone").click()
        expect(page.locator("#microphone")).to_have_text("Microphone")
        expect(page.locator("#trouble")).to_be_hidden()


def test_the_report_draws_its_sentences_as_text(simulmask):
    write_log("runs/a", 1, 5, source=HOSTILE)
    write_log("runs/b", 3, 7, source=HOSTILE)
    assert simulmask("report", "runs=runs").status == 0
    with opened(Path("runs/report.html").resolve().as_uri()) as page:
        expect(page.locator("body")).to_contain_text(HOSTILE, use_inner_text=True)
        expect(page.locator("svg", has_text="trois")).to_have_count(2)
