"""The demo page when its server refuses it, hangs up or changes. The model is a tiny one."""

from contextlib import ExitStack

from playwright.sync_api import expect

from tests.support.browsers import (
    button,
    first_panel,
    opened,
    sent,
)
from tests.support.server import serving


def test_the_page_outlives_an_idle_connection_and_its_server(browser, small):
    with ExitStack() as first:
        site = first.enter_context(serving(*small, "target_lang=fr", "limits.idle_seconds=2"))
        with opened(browser, site.url) as page:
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


def test_with_context_an_edit_goes_back_only_to_its_sentence(browser, small):
    def earlier():
        return [start.get("earlier", []) for start in sent(page, "start")]

    def edit(*sentences):
        page.locator("#source").fill("".join(f"{one}\n\n" for one in sentences))
        expect(panel.locator(".read")).to_have_text(list(sentences))
        expect(panel.locator(".written del")).to_have_count(0)  # all are finished
        written = map(str.strip, panel.locator(".written").all_text_contents())
        return list(map(list, zip(sentences, written, strict=True)))

    long = "The house is small. It is old. We like it."
    settings = "segment=lines", "segment.context=2", "logits.processors=[tests.test_context.brief]"
    with ExitStack() as stack:
        site = stack.enter_context(serving(*small, *settings))
        page = stack.enter_context(opened(browser, site.url))
        panel, opening = first_panel(page), ("Good night.", "Thank you.", "It is small.")
        pairs = edit(*opening, "Hello.")
        kept = panel.locator(".sentence").nth(2).element_handle()
        edit(*opening, "Good morning.")
        assert kept.evaluate("sentence => sentence.isConnected")
        assert earlier() == [[], pairs[1:3]]

        pairs = edit(opening[0], long, "Thank you.", "Hello.")
        expect(panel.locator(".note")).to_have_text(["Cut off by the cap on length."])
        pairs = edit(opening[0], long, "Thank you.", "Good morning.")
        assert earlier()[2:] == [pairs[:1], pairs[2:3]]

        site.cut_connections()
        expect(page.locator("#trouble")).to_contain_text("The connection is lost")
        edit(opening[0], long, "Thank you.", "Good morning.", "Hello.")
        assert earlier()[4:] == [pairs[2:]]
        expect(panel.locator(".problem")).to_be_empty()


def test_a_refusal_stays_until_the_token_is_given(browser, small):
    with serving(*small, "token='a b+c'") as site, opened(browser, site.url) as page:
        expect(page.locator("#trouble")).to_contain_text("token")
        for control in (button(page, "Clear"), page.get_by_label("Compare two policies")):
            expect(control).to_be_disabled()
            control.click(force=True)
        expect(page.locator("#trouble")).to_contain_text("token")
        page.evaluate("location.hash = 'token=a%20b+c'")
        page.get_by_role("button", name="Replay a sample").click()
        expect(page.locator(".written span").first).to_be_attached()
        expect(page.locator("#trouble")).to_be_hidden()
        site.server.should_exit = True
        expect(page.locator("#trouble")).to_contain_text("The connection is lost")


def test_each_panel_keeps_its_choices_when_the_server_changes(browser, small):
    with ExitStack() as first:
        site = first.enter_context(serving(*small))
        with opened(browser, site.url) as page:
            left, right = (page.locator(".panel").nth(index) for index in (0, 1))
            left.get_by_label("k", exact=True).press("ArrowUp")
            left.get_by_label("Target language").select_option("Arabic")
            right.locator("[name=policy]").select_option("hold_n")
            right.get_by_label("Target language").select_option("German")
            right.locator("[name=tail]").select_option("2")
            page.locator("#source").fill("Good night ")
            expect(left.locator(".written")).to_have_css("direction", "rtl")
            expect(right.locator(".written")).to_have_css("direction", "ltr")
            expect(page.locator("#pair")).to_have_text("English → Arabic, German")
            chosen = sent(page, "start")
            first.close()
            expect(page.locator("#trouble")).to_contain_text("The connection is lost")

            with serving(*small, "limits.streams=9", "source_lang=de", port=site.port):
                page.evaluate("sent.length = 0")
                button(page, "Connect again").click()
                expect(page.locator("#pair")).to_have_text("German → Arabic, French")
                expect(page.locator(".read")).to_have_text(["Good night"] * 2)
                expect(page.locator("#trouble")).to_be_hidden()
                chosen = [one | {"target_lang": None} if one["tail"] else one for one in chosen]
                assert all(start in chosen for start in sent(page, "start"))
                expect(left.get_by_label("k", exact=True)).to_have_value("4")
                expect(left.locator(".notice")).to_be_empty()
                expect(right.locator(".notice")).to_contain_text(
                    "no longer offers the target German"
                )


def test_the_banner_goes_with_any_new_connection(browser, site):
    with opened(browser, site.url) as page:
        panel = first_panel(page)
        page.keyboard.insert_text("Good ")
        expect(panel.locator(".read")).to_have_text("Good")
        site.cut_connections()
        expect(page.locator("#trouble")).to_contain_text("The connection is lost")
        panel.locator("[name=policy]").select_option("offline")
        expect(page.locator("#trouble")).to_be_hidden()
