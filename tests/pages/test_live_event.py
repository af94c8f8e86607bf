"""Subtitles for a recording that is dropped on the page, and the view for a projector."""

import re

import pysubs2
import pytest
import soundfile
from playwright.sync_api import expect

from tests.support.beeps import beeps, write_video
from tests.support.browsers import (
    button,
    downloaded,
    first_panel,
    opened,
    until_shown,
)

DROP = """([bytes, name]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture
def sound(browser, speakers):
    if browser.browser_type.name == "firefox" and not speakers:
        pytest.skip("needs pulseaudio")


def drop(page, path):
    page.evaluate(DROP, [list(path.read_bytes()), path.name])


def subtitles(panel, kind, downloads):
    name, text = downloaded(button(panel, f"Download .{kind}"), downloads)
    cues = pysubs2.SSAFile.from_string(text, format_=kind)
    return name, [(cue.text, cue.start / 1000) for cue in cues]


def at(seconds, within=1):
    return pytest.approx(seconds, abs=within)


@pytest.mark.slow
@pytest.mark.usefixtures("sound")
def test_a_video_gets_subtitles_as_it_plays(browser, site, downloads, tmp_path):
    write_video(
        path := tmp_path / "talk.webm", beeps(0.5, "Good night.", 3, "The house is small.", 0.3)
    )
    with opened(browser, site.url) as page:
        panel, box, video = first_panel(page), page.locator("#source"), page.locator("video")
        captions = page.locator("#player .captions p")
        box.fill("My notes")
        drop(page, path)
        video.evaluate("""video => {
          video.muted = true;
          const pause = () => video.currentTime > 2 && (video.pause(), clearInterval(timer));
          const timer = setInterval(pause, 50);
        }""")
        expect(video).to_have_js_property("played.length", 1)
        expect(video).to_have_js_property("paused", True)
        expect(box).to_have_value("Good night. ")
        expect(captions).to_have_text(["Gute Nacht."])
        expect(panel.locator(".extent")).to_have_text("Subtitles so far")
        page.wait_for_timeout(1500)  # neither this pause, nor what is played twice, may count
        video.evaluate("video => { video.currentTime = 0.4; video.play(); }")
        expect(panel.locator(".extent")).to_have_text("Subtitles")
        expect(box).to_have_value("Good night. The house is small. \n\n")
        cues = [("Gute Nacht.", at(0.5)), ("Das Haus ist klein.", at(4.3))]
        expect(captions).to_have_text([text for text, _ in cues])
        assert subtitles(panel, "srt", downloads) == ("talk.de.srt", cues)

        video.evaluate("video => (video.currentTime = 1)")
        expect(captions).to_have_text(["Gute Nacht."])  # on time, now that they are known

        box.fill("Good morning. The house is small. \n\n")
        button(page, "Clear").click()
        expect(video).to_be_hidden()
        button(page, "Bring back").click()
        expect(panel.locator(".written")).to_have_text(["Guten Morgen.", cues[1][0]])
        expect(panel.locator(".extent")).to_have_text("Subtitles")
        corrected = [("Guten Morgen.", at(0.5)), cues[1]]
        assert subtitles(panel, "vtt", downloads) == ("talk.de.vtt", corrected)
        button(page, "Bring back").click()
        expect(box).to_have_value("My notes")


@pytest.mark.slow
@pytest.mark.usefixtures("sound")
def test_a_recording_goes_on_after_a_lost_connection_and_a_skip(browser, site, downloads, tmp_path):
    soundfile.write(
        path := tmp_path / "talk.wav", beeps(0.3, "Good night.", 60, "Thanks!", 1, rate=8000), 8000
    )
    with opened(browser, site.url) as page:
        panel, video = first_panel(page), page.locator("video")
        page.locator("#file").set_input_files(path)
        expect(panel.locator(".written")).to_have_text("Gute Nacht.")
        site.cut_connections()
        expect(page.locator("#hint")).to_contain_text("Press play to go on")
        expect(panel.locator(".extent")).to_have_text("Subtitles so far")
        video.evaluate("video => video.play().catch(() => {})")  # the page pauses it to connect
        expect(page.locator("#hint")).to_have_text("Listening to talk.wav.")
        video.evaluate("video => (video.currentTime = 60)")
        expect(panel.locator(".extent")).to_have_text("Subtitles")
        assert page.locator("#source").input_value().endswith("Thanks! \n\n")
        expect(page.locator("#trouble")).to_be_hidden()
        _, (first, *_, last) = subtitles(panel, "srt", downloads)
        # Right after a skip, Firefox on a busy machine has been 1.3 s off.
        assert (first, last[1]) == (("Gute Nacht.", at(0.3)), at(61.1, within=2.5))


def test_words_are_placed_by_the_recordings_own_clock(browser, site):
    played = """async ([states, starts]) => {
      const video = {};
      const playback = new (await import("./playback.js")).Playback(video, "talk.wav", 0);
      const taken = states.map(([currentTime, state]) => {
        Object.assign(video, { currentTime, paused: false, seeking: false, [state]: true });
        return playback.takes(0.5);
      });
      return [taken, starts.map((start) => playback.placed({ start, end: start + 200 }).start)];
    }"""
    blocks = [  # of half a second: the video's time as each arrives, and whether it is sent
        (0.5, "playing", True),
        (1.1, "playing", True),  # a little drift moves nothing
        *[(1.1, "paused", True)] * 3,  # the sound that was on its way
        (1.1, "paused", False),
        (0.6, "playing", False),  # heard before
        (1.6, "playing", True),
        (60, "seeking", False),
        (60.5, "playing", True),
    ]
    with opened(browser, site.url) as page:
        taken, placed = page.evaluate(played, [blocks, [100, 600, 2600, 3100]])
    assert taken == [is_sent for *_, is_sent in blocks]
    assert placed == [100, 600, 1200, 60_100]


def test_a_file_without_sound_gets_one_line(browser, site, tmp_path):
    (notes := tmp_path / "notes.pdf").write_text("no recording")
    write_video(silent := tmp_path / "silent.webm", None, seconds=1)
    with opened(browser, site.url) as page:
        page.locator("#source").fill("Mine")
        drop(page, notes)
        expect(page.locator("#trouble")).to_contain_text("cannot play notes.pdf")
        expect(page.locator("#source")).to_have_value("Mine")
        drop(page, silent)
        expect(page.locator("#trouble")).to_contain_text(
            "silent.webm cannot be used: it has no sound"
        )


def test_words_keep_their_times_through_edits(browser, site):
    timed = """async ([edits, sentences]) => {
      const times = new (await import("./times.js")).WordTimes();
      ["One", "two.", "Red", "cars."].forEach((word, second, words) => {
        times.follow(words.slice(0, second + 1).join(" "));
        times.add(word.length, second, second + 1);
      });
      for (const text of [...edits, sentences.join(" ")]) times.follow(text);
      return times.timed(sentences.map((text) => ({ source: text, text })), " ")
        .map(({ text, spoken_ms }) => [text, spoken_ms.map(([start]) => start)]);
    }"""
    first, second = ["One two.", [0, 1]], ["Red cars.", [2, 3]]
    with opened(browser, site.url) as page:
        for edits, sentences, expected in [
            ([], ["One and two.", "Red cars."], [["One and two.", [0, 1]], second]),
            ([], ["Red cars."], [second]),
            (["Red cars."], ["Hello!", "Red cars."], [["Hello!", [0, 1]], second]),
            ([], ["Hi.", "One two.", "Red cars."], [["Hi. One two.", [0, 1]], second]),
            ([], ["One two.", "Red cars.", "Bye!"], [first, ["Red cars. Bye!", [2, 3]]]),
            ([], ["One two Red cars."], [["One two Red cars.", [0, 1, 2, 3]]]),
        ]:
            assert page.evaluate(timed, [edits, sentences]) == expected


def test_the_projector_shows_the_latest_captions_alone(browser, site):
    with opened(browser, site.url) as page:
        panel = first_panel(page)
        page.keyboard.insert_text("Good night. ")
        expect(panel.locator(".written")).to_have_text("Gute Nacht.")
        with page.context.expect_page() as popup:
            button(panel, "Projector view").click()
        screen = popup.value
        lines = screen.locator(".captions p")
        expect(lines).to_have_text(["Gute Nacht."])
        size = "line => parseFloat(getComputedStyle(line).fontSize) / innerHeight"
        assert (usual := lines.first.evaluate(size)) > 1 / 16
        for _ in range(4):
            button(screen, "Larger").click()
        assert lines.first.evaluate(size) > 2 * usual

        page.locator("#source").fill("Good night. " * 5 + "The house is very ")
        expect(lines.last).to_have_text("Das Haus")
        until_shown(lines.last)
        expect(lines.first).not_to_be_in_viewport(ratio=0.1)
        expect(screen.locator("nav")).to_have_css("opacity", "0")

        page.reload()
        page.locator("#source").fill("Thanks. ")
        expect(lines).to_have_text([re.compile("Dank")])
