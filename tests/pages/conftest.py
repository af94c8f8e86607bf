"""One of each browser, and one server, for all of these tests."""

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browsers import PROGRAMS, launched, silent_speakers
from tests.support.server import serving


@pytest.fixture(scope="package")
def playwright():
    """Its event loop holds this thread, so it must not outlast these tests."""
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="package")
def speakers():
    with silent_speakers() as address:
        yield address


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def _running(playwright, speakers):
    yield (browsers := {})
    for browser in browsers.values():
        browser.close()


@pytest.fixture(params=list(PROGRAMS))
def browser(request, playwright, speakers, downloads, _running):
    if request.param not in _running:
        _running[request.param] = launched(
            playwright, request.param, speakers=speakers, downloads=downloads
        )
    return _running[request.param]


@pytest.fixture(scope="package")
def site():
    """t5-small, and a recogniser that takes tones for words."""
    recogniser = "recogniser=custom", "recogniser._target_=tests.support.beeps.Beeps"
    with serving("target_lang=de", "model.dtype=float32", *recogniser) as running:
        yield running
