"""The examples in the README and the manual work, and their links lead somewhere."""

import doctest
import re
import runpy
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest

import simulmask
from tests.release import manual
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


# The others name a folder that an earlier command wrote.
COMMANDS = [line for line in manual.commands(ROOT) if not re.search(r"-dir runs|run=runs", line)]


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_are_understood(simulmask, line):
    outcome = simulmask(*manual.single_job(line), "--cfg", "job")
    assert outcome.status == 0, outcome.err


def test_the_list_of_settings_is_current():
    script = runpy.run_path(str(ROOT / "scripts/settings_page.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run scripts/settings_page.py"


@pytest.fixture(scope="module")
def example_names(tmp_path_factory):
    translator = simulmask.Translator.from_pretrained(
        "google-t5/t5-small", target_lang="de", dtype="float32"
    )
    return {name: getattr(simulmask, name) for name in simulmask.__all__} | {
        "translator": translator,
        "folder": tmp_path_factory.mktemp("examples"),
    }


def test_the_examples_in_docstrings_hold(example_names):
    paths = [one for one in ROOT.glob("simulmask/**/*.py") if ">>> " in one.read_text("utf-8")]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths]
    results = [doctest.testmod(import_module(name), extraglobs=example_names) for name in names]
    assert all(result.attempted and not result.failed for result in results)


@pytest.mark.parametrize("name", sorted(set(simulmask.__all__) - {"Draft"}))
def test_every_public_name_says_what_it_is(name):
    docstring = getattr(simulmask, name).__doc__
    assert docstring
    assert not docstring.startswith(f"{name}(")  # what a dataclass gets without one


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text("utf-8"))
    for name, heading in links:
        target = page.parent / (name or page.name)
        assert target.exists()
        assert not heading or heading in anchors(target)


def test_the_readme_lists_every_page():
    contents = PAGES[0].read_text("utf-8").partition("## Manual")[2]
    listed = re.findall(r"\]\((docs/\w+\.md)\)", contents)
    assert sorted(ROOT / name for name in listed) == PAGES[1:]
