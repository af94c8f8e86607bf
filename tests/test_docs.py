"""The Python examples in the README and the manual run, and their links lead somewhere."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.server import serving

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, capsys):
    code = examples(page)
    with ExitStack() as stack:
        if ":8000" in code:
            code = code.replace(":8000", f":{stack.enter_context(serving()).port}")
        exec(code, {})
    assert capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text("utf-8"))
    for name, heading in links:
        target = page.parent / (name or page.name)
        assert target.exists()
        assert not heading or heading in anchors(target)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/\w+\.md)\)", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert sorted(ROOT / name for name in listed) == PAGES[1:]
