"""The demo page: its source box and its panels, against the real server and t5-small."""

import re

from playwright.sync_api import expect

from simulmask.serving.protocol import describe
from tests.support.browsers import (
    PHONE,
    button,
    chromium_only,
    first_panel,
    opened,
    paste,
    sent,
    small_targets,
    until_shown,
)
from tests.support.runs import PATIENCE


def enter(field, value):
    field.select_text()
    field.press_sequentially(f"{value}\n")


def test_typing_grows_two_translations_that_can_be_explored_by_keyboard(browser, site):
    with opened(browser, site.url) as page:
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

        enter(slow.get_by_label("k", exact=True), "2")
        expect(slow.locator(".written span").first).to_have_attribute(
            "title", "After 2 source words"
        )
        enter(slow.get_by_label("k", exact=True), "0")
        expect(slow.locator(".problem")).to_contain_text("k must be a whole number")


def test_each_panel_has_a_search_and_a_language_of_its_own(browser, site):
    with opened(browser, site.url) as page:
        greedy, beam = (page.locator(".panel").nth(index) for index in (0, 1))
        page.locator("#source").fill("The house is very small.\n")
        beam.get_by_label("Search").select_option("beam")
        languages = greedy.get_by_label("Target language")
        expect(languages.locator("option")).to_have_text(["German", "French", "Romanian"])
        languages.select_option("French")
        expect(page.locator("#pair")).to_have_text("English → French, German")
        expect(beam.locator(".written")).to_have_text("Das Haus ist sehr klein.")
        expect(greedy.locator(".written[lang=fr]")).to_have_text("La maison est très petite.")
        expect(greedy.get_by_label("Search")).to_have_value("greedy")
        enter(beam.get_by_label("beam_size"), "9")
        expect(beam.locator(".problem")).to_contain_text("beam_size must be at most 8")
        searches = [start["search"] for start in sent(page, "start")]
        assert searches.count({"name": "beam", "beam_size": 4}) == 1


def test_the_box_is_an_ordinary_one_and_the_lag_is_that_of_the_whole_text(browser, site):
    with opened(browser, site.url) as page:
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


def test_an_edit_redoes_its_own_sentence_and_an_open_one_can_be_finished(browser, site):
    with opened(browser, site.url) as page:
        panel, finish = first_panel(page), page.get_by_role("button", name="Finish the sentence")
        page.keyboard.type("Good night. ")
        expect(panel.locator(".written")).to_have_text("Gute Nacht.")
        expect(finish).to_be_hidden()
        page.keyboard.type("The house is ")
        expect(panel.locator(".written").last).to_contain_text("Das")
        page.evaluate("sent.length = 0")
        page.keyboard.press("Backspace")
        page.keyboard.type(" small")
        finish.click()
        expect(panel.locator(".written")).to_have_text(["Gute Nacht.", re.compile("ist klein")])
        expect(finish).to_be_hidden()
        texts = (message["text"] for message in sent(page, "text"))
        assert "".join(texts).split() == ["The", "house", "is", "small"]


LONG = "The old man and the young woman, who live in the big house near the river, " * 3


@chromium_only  # Firefox has no touch to emulate
def test_a_tap_marks_that_word_and_brings_its_source_into_view(browser, site):
    with opened(browser, site.url, viewport={"width": 360, "height": 1400}, has_touch=True) as page:
        panel = first_panel(page)
        page.locator("#source").fill(f"{LONG} sing. Thanks!\n\n")
        expect(panel.locator(".written").last).to_contain_text("Dank")
        words = panel.locator(".written").first.locator("span")
        for word in (words.last, words.nth(1)):
            word.evaluate("word => word.scrollIntoView({ block: 'nearest' })")
            word.tap()
            expect(word).to_have_class("chosen")
            until_shown(panel.locator(".seen").last)
        expect(panel.locator(".seen")).to_have_text(["The", "old", "man", "and"])


def test_a_panel_follows_under_a_resting_mouse(browser, site):
    with opened(browser, site.url) as page:
        panel = first_panel(page)
        page.keyboard.insert_text("Good night. ")
        panel.locator(".written span").first.hover()
        expect(panel.locator(".written .chosen")).to_have_text("Gute")
        page.keyboard.insert_text("Good night. " * 5 + "Thanks! ")
        until_shown(panel.locator(".written span", has_text="Dank"))


@chromium_only  # Firefox has no colour scheme to emulate
def test_markup_stays_text_on_a_narrow_dark_screen(browser, site):
    markup = '<img src=x onerror="alert(1)"> <b>bold</b> &amp; </textarea>'
    with opened(
        browser, site.url, viewport={"width": 360, "height": 700}, color_scheme="dark"
    ) as page:
        page.locator("#source").fill(f"{markup}\n\nשלום עולם\n\n")
        lines = page.locator(".panel").first.locator(".read")
        expect(lines).to_have_text([markup, "שלום עולם"])
        assert page.locator("main img, main b").count() == 0
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_finish_button_stays_until_the_server_has_ended_the_sentence(browser, site):
    with opened(browser, site.url) as page:
        panel, finish = first_panel(page), button(page, "Finish the sentence")
        for text in ["The answer is no.", "So do I.", "Cats, dogs etc.", "In the U.S.", "Well..."]:
            page.locator("#source").fill("")
            page.keyboard.insert_text(f"{text} ")
            expect(panel.locator(".read")).to_have_text(text)
            expect(panel.locator(".tail")).to_have_count(1)  # as in every open sentence
            finish.click()
            expect(panel.locator(".tail")).to_have_count(0)
            expect(finish).to_be_hidden()


def test_enter_finishes_the_sentence_of_a_stopped_replay(browser, site):
    with opened(browser, site.url) as page:
        panel, box = first_panel(page), page.locator("#source")
        page.clock.install()
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
        button(page, "Replay a sample").click()
        page.clock.run_for(3 * 400)
        button(page, "Stop the replay").click()
        expect(button(page, "Finish the sentence (Enter)")).to_be_visible()
        said = box.input_value()
        assert len(said.split()) == 3
        page.keyboard.press("Enter")
        expect(box).to_have_value(f"{said}\n\n")
        expect(panel.locator(".read")).to_have_text(said)
        expect(panel.locator(".tail")).to_have_count(0)


def test_text_that_was_cleared_or_replaced_comes_back(browser, site):
    with opened(browser, site.url) as page:
        panel, box, back = first_panel(page), page.locator("#source"), button(page, "Bring back")
        page.keyboard.insert_text("Good night.")
        button(page, "Clear").click()
        expect(box).to_have_value("")
        page.keyboard.press("ControlOrMeta+z")
        expect(panel.locator(".written")).to_have_text("Gute Nacht.")
        expect(back).to_be_hidden()
        for _ in range(2):  # a sample does not take the place of one's own text
            button(page, "Replay a sample").click()
            expect(box).to_have_value(re.compile(r"^(?!Good night)\w"))
            button(page, "Stop the replay").click()
        back.click()
        expect(box).to_have_value("Good night.")
        button(page, "Clear").click()
        page.keyboard.insert_text("Thanks")
        for text in ("Good night.", "Thanks"):
            back.click()
            expect(box).to_have_value(text)


def test_on_a_phone_the_translation_is_in_view_and_the_controls_take_a_finger(browser, site):
    with opened(browser, site.url, **PHONE) as page:
        expect(page.locator("#source")).to_be_focused()
        page.keyboard.insert_text("The house is very ")
        word = page.locator(".written span").first
        expect(word).to_be_in_viewport(ratio=1)
        assert word.bounding_box()["y"] < 420  # above a keyboard too
        expect(page.locator("summary").first).to_have_text("wait_k, k=3 · greedy · German")
        page.locator("summary").first.click()
        assert small_targets(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_time_to_answer_leaves_out_the_queue_of_pasted_text(browser, site, monkeypatch):
    def after_a_long_queue(event, now):
        return describe(event, now + 3600)

    monkeypatch.setattr("simulmask.serving.hub.describe", after_a_long_queue)
    with opened(browser, site.url) as page:
        panel = first_panel(page)
        paste(page, "Good night.")
        expect(panel.locator(".written")).to_have_text("Gute Nacht.")
        assert 0 < int(panel.locator(".wait").inner_text()) < 1000 * PATIENCE


def test_the_tail_is_chosen_in_words(browser, site):
    with opened(browser, site.url) as page:
        panel = first_panel(page)
        tail = panel.locator("[name=tail]")
        expect(tail.locator(":checked")).to_have_text("off")
        page.keyboard.insert_text("The house ")
        tail.select_option(label="the whole draft")
        expect(panel.locator(".tail")).to_contain_text("Haus")
        assert [start["tail"] for start in sent(page, "start")][-1] == 0
        tail.select_option(label="off")
        panel.locator("[name=policy]").select_option("retranslate")
        expect(tail.locator(":checked")).to_have_text("as mask says")


def test_the_items_of_a_pasted_list_are_sentences(browser, site):
    with opened(browser, site.url) as page:
        panel = first_panel(page)
        paste(page, "We need:\n- milk\n- fresh\n  bread")
        expect(panel.locator(".read")).to_have_text(["We need:", "- milk", "- fresh bread"])
        expect(panel.locator(".tail")).to_have_count(0)

        wrapped = "This line is as long as those of wrapped prose in"
        for unit, text, sentences in [
            ("word", "1. Milk\n2) bread\n(c) eggs\n• tea", 4),
            ("word", "Agenda\nWelcome\nResults", 3),
            ("word", f"{wrapped}\nEnglish, and\nit goes on.", 1),
            ("word", f"- {wrapped}\nA new thought.", 2),
            ("word", "Dear Ann,\nI write to you.", 1),
            ("character", "议程\n1、欢迎\n2、结果", 3),
            ("character", "这是一个很长很长很长很长很长很长的\n句子。", 1),
        ]:
            cut = "async (given) => (await import('./text.js')).toTranslate(...given, false)"
            assert page.evaluate(cut, [text, unit]).count("\n") == sentences, text
