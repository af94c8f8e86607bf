"""The report in a browser. Each is made once, for both."""

import re
import warnings
from functools import cache

import pytest
from playwright.sync_api import expect

from simulmask import make_report
from tests.support.browsers import (
    PHONE,
    chromium_only,
    opened,
    small_targets,
)
from tests.test_flags import write_outputs
from tests.test_report import HOSTILE, WORDS, write_log

LONG_NAME = "基线 a_long_name_" * 6
TALK = 1700  # words


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Gives the address of a report on the logs that a function writes into a folder."""

    @cache
    def address(write, **settings):
        write(folder := tmp_path_factory.mktemp("runs"))
        with warnings.catch_warnings(action="ignore"):
            return make_report(folder, **settings).path.as_uri()

    return address


def flagged(folder):
    source, good = "We sold 40 old houses there.", "Nous y avons vendu 40 vieilles maisons."
    write_outputs(
        folder / "a", source, [good, good.replace("40", "des"), good, "Oui.", good, source]
    )


def sweep(folder):
    """Two curves with long names, a lone run, a run that stands apart, and a broken one."""
    for name, k, right in [("x_k1", 1, 5), ("x_k5", 5, 8), ("y_k3", 3, 6), ("y_k7", 7, 10)]:
        write_log(folder / f"{LONG_NAME}{name}", k, right, source=HOSTILE, computed_tokens=9)
    write_log(folder / "lone", 2, 9, source=HOSTILE)
    write_log(folder / "apart", 1, 5, source=HOSTILE, reference="autre chose")
    write_log(broken := folder / ("a_long_path" * 20), 1, 5)
    (broken / "instances.log").write_text("{")


def talks_and_scripts(folder):
    segments = [{"span": [at, at + 5], "references": [" ".join(WORDS[at:][:5])]} for at in (0, 5)]
    write_log(folder / "cut", 3, 10, sentences=1, segments=segments)
    text = " ".join(f"word{number}" for number in range(TALK))
    target = text.replace("word", "mot")
    whole = {
        "source_length": TALK,
        "reference": target,
        "prediction": target,
        "elapsed": [0] * TALK,
    }
    write_log(
        folder / "whole", 3, 10, text, 1, **whole, delays=[min(3 + n, TALK) for n in range(TALK)]
    )
    arabic = "NASA أطلقت صاروخا جديدا."
    lines = {"reference": arabic, "prediction": arabic, "delays": [2, 3, 4, 4], "elapsed": [0] * 4}
    write_log(folder / "arabic", 2, 0, "שלום means peace here.", 3, source_length=4, **lines)


@pytest.fixture
def swept(reports):
    return reports(sweep, source_rate=150)


@pytest.fixture
def mixed(reports):
    return reports(talks_and_scripts, accept=("whole_talks",))


def cells(table):
    return [row.locator("th, td").all_inner_texts() for row in table.locator("tbody tr").all()]


def test_the_report_draws_its_sentences_as_text(browser, swept):
    with opened(browser, swept) as page:
        expect(page.locator("#section-1 .sentence")).to_contain_text(HOSTILE, use_inner_text=True)
        expect(page.locator("#section-1 svg", has_text="trois")).to_have_count(2)


def test_the_report_lists_and_sorts_sentences_by_their_flags(browser, reports):
    with opened(browser, reports(flagged, target_lang="fr", browse=4)) as page:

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


def test_the_best_system_is_named_for_every_lag(browser, swept):
    with opened(browser, swept) as page:
        within, front = page.locator("#section-1 .within"), page.locator("#section-1 .front")
        expect(within.locator("thead .number")).to_have_text(
            [f"LAAL {k} words" for k in range(1, 8)]
        )
        lone, x, y = ([bool(cell) for cell in row[1:]] for row in cells(within))
        assert (sum(lone), sum(x), sum(y)) == (6, 7, 5)
        assert [row.locator(".best").count() for row in within.locator("tbody tr").all()] == [
            5,
            1,
            1,
        ]
        assert [(name[-5:], lag) for name, lag, _ in cells(front)] == [
            *(("x, k1", "1.00"), ("lone", "2.00"), ("y, k7", "7.00"))
        ]


def test_the_largest_comparison_is_first_and_the_others_say_why_they_stand_apart(browser, swept):
    with opened(browser, swept) as page:
        expect(page.locator("nav li")).to_contain_text(["5 runs", "1 run,"])
        page.locator("nav a").last.click()
        about = page.locator("#section-2 .about")
        expect(about).to_be_in_viewport()
        expect(about).to_contain_text("section 1: its references differ, first in sentence 1.")
        expect(page.locator("#section-1 .scores thead")).to_contain_text("LAAL words")
        expect(page.locator("#section-1 .scores thead")).to_contain_text("DAL words")
        expect(page.locator("#section-1 .outputs small").first).to_contain_text("LAAL 2.00 words")


def test_on_a_phone_nothing_sticks_out_and_the_names_stay_in_view(browser, swept):
    with opened(browser, swept, **PHONE) as page:
        expect(page.locator(".warning").first).to_contain_text("a_long_path" * 20)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert [one.bounding_box()["width"] > 320 for one in page.locator("img").all()] == [
            True
        ] * 3
        assert small_targets(page) == []
        row = page.locator(".scores tbody tr").nth(1)
        row.locator("td").last.scroll_into_view_if_needed()
        assert page.locator(".scores .scroll").first.evaluate("box => box.scrollLeft") > 100
        name = row.locator("th").bounding_box()
        assert 0 <= name["x"] < name["x"] + name["width"] < 390 / 2


def test_the_pickers_tell_runs_apart_and_agree_with_the_text_after_back(browser, swept):
    with opened(browser, swept, **PHONE) as page:
        picker = page.locator("[name=first]").first
        expect(picker.locator("option")).to_have_text(
            ["lone", "k1 · 基线 …x", "k5 · 基线 …x", "k3 · 基线 …y", "k7 · 基线 …y"]
        )
        picker.select_option(index=2)
        page.locator("[name=find]").first.fill("nowhere")
        page.goto(f"{swept}?elsewhere")
        page.evaluate("history.back()")
        expect(page).to_have_url(swept)
        expect(page.locator("output").first).not_to_be_empty()
        page.wait_for_load_state()
        is_searched = bool(page.locator("[name=find]").first.input_value())
        expect(page.locator("output").first).to_have_text("no match" if is_searched else "1 of 5")
        page.locator("[name=find]").first.fill("")
        name = picker.locator(":checked").get_attribute("title")
        expect(page.locator(".outputs bdi").first).to_have_text(name)


def test_a_talk_has_its_own_metrics_and_words_outside_their_line(browser, mixed):
    with opened(browser, mixed) as page:
        section = page.locator("section", has_text="in 1 document")
        expect(section.locator(".scores thead")).to_contain_text(re.compile("StreamLAAL.*LongYAAL"))
        expect(section.locator(".path text", has_text="(after)")).to_have_count(1)
        widths = [float(one.get_attribute("width")) for one in section.locator("rect").all()]
        assert widths == pytest.approx([16 * columns for columns in (3, 4, 5, 6, 6)])


def test_a_whole_talk_fits_a_screen(browser, mixed):
    with opened(browser, mixed) as page:
        talk = page.locator(".sentence", has_text=f"word{TALK - 1}")
        assert talk.bounding_box()["height"] < 1000
        assert talk.locator(".route").get_attribute("d").count("V") == TALK
        expect(talk.locator("figure:has(svg) bdi")).to_have_text("whole")


def test_text_runs_as_its_language_does_whatever_its_first_letter(browser, mixed):
    with opened(browser, mixed) as page:
        source, *targets = page.locator(".sentence", has_text="NASA").locator(".text").all()
        expect(source).to_have_css("direction", "ltr")
        assert [one.evaluate("text => getComputedStyle(text).direction") for one in targets] == [
            "rtl"
        ] * 2


@chromium_only  # Firefox has no print to emulate
def test_on_paper_tables_are_whole_and_a_path_stays_with_its_text(browser, swept):
    with opened(browser, swept, viewport={"width": 700, "height": 700}) as page:  # A4, upright
        page.emulate_media(media="print")
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
        expect(page.locator(".scroll").first).to_have_css("overflow-x", "visible")
        block = page.locator(".sentence:has(dl):has(figcaption):has(svg)").first
        expect(block).to_have_css("break-inside", "avoid")
        assert block.bounding_box()["height"] < 700  # or no page could hold it
