"""Headless browsers, and what a user does in them."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import expect

from tests.support.runs import PATIENCE

PROGRAMS = {
    "chromium": os.environ.get("CHROMIUM") or shutil.which("chromium"),
    "firefox": os.environ.get("FIREFOX") or shutil.which("firefox-esr"),
}
PHONE = {"viewport": {"width": 390, "height": 720}}
TIMEOUT = 120_000  # ms; only a failure takes this long
chromium_only = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
expect.set_options(timeout=TIMEOUT)

# Playwright cannot watch Firefox's sockets, so the page keeps a list.
_NOTE_MESSAGES = """
window.sent = [];
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  if (typeof data === "string") window.sent.push(JSON.parse(data));
  send.call(this, data);
};"""
_SHOWS = """(element) => {
  const { left, right, top, bottom } = [...element.getClientRects()].at(-1);
  return document.elementFromPoint((left + right) / 2, (top + bottom) / 2) === element;
}"""


def launched(playwright, name, *flags, speakers=None, downloads=None):
    if not PROGRAMS[name]:
        pytest.skip(f"needs {name}: install it, or set {name.upper()}")
    if name == "chromium":
        return playwright.chromium.launch(executable_path=PROGRAMS[name], args=list(flags))
    return playwright.firefox.launch(
        channel="moz-firefox",  # a stock Firefox, by WebDriver BiDi
        executable_path=PROGRAMS[name],
        env=os.environ | ({"PULSE_SERVER": speakers} if speakers else {}),
        downloads_path=downloads,
        # Back then loads a page anew and refills its controls, as Playwright's Chromium does.
        firefox_user_prefs={"browser.sessionhistory.max_total_viewers": 0},
    )


@contextmanager
def silent_speakers():
    """The address of a sound server that plays nothing, if PulseAudio is installed.

    Without a device to play to, Firefox runs no sound through a page.
    """
    if not shutil.which("pulseaudio"):
        yield None
        return
    with TemporaryDirectory() as folder:  # a socket's path must be short
        socket = Path(folder, "socket")
        modules = (
            "module-null-sink",
            f"module-native-protocol-unix auth-anonymous=1 socket={socket}",
        )
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--realtime=no", "--high-priority=no"]
        command += ["--use-pid-file=no", *(f"--load={module}" for module in modules)]
        env = {"PATH": os.environ["PATH"], "HOME": folder, "XDG_RUNTIME_DIR": folder}
        with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as server:
            try:
                while not socket.exists():
                    assert server.poll() is None, "pulseaudio did not start"
                    time.sleep(0.02)
                yield f"unix:{socket}"
            finally:
                server.terminate()


@contextmanager
def opened(browser, url, **options):
    """Fails on any script error, dialog, or request that leaves the page's own origin."""
    trouble, own = [], (url.partition("#")[0], "data:", "blob:", "about:")

    def watch(page):
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda one: one.url.startswith(own) or trouble.append(one.url))

    with browser.new_context(**options) as context:
        context.set_default_timeout(TIMEOUT)
        context.on("page", watch)
        context.add_init_script(_NOTE_MESSAGES)
        (page := context.new_page()).goto(url)
        yield page
    assert not trouble, trouble


def sent(page, kind):
    """The messages of that type that the page has sent."""
    return [message for message in page.evaluate("sent") if message["type"] == kind]


def button(within, name):
    return within.get_by_role("button", name=name)


def paste(page, text):
    """By way of the real clipboard, into the source box."""
    page.evaluate(
        """value => document.body.appendChild(
             Object.assign(document.createElement("textarea"), { id: "copied", value }))""",
        text,
    )
    page.locator("#copied").select_text()
    page.keyboard.press("ControlOrMeta+c")
    page.locator("#copied").evaluate("box => box.remove()")
    page.locator("#source").focus()
    page.keyboard.press("ControlOrMeta+v")


def first_panel(page):
    page.get_by_label("Compare two policies").uncheck()
    page.locator("#source").focus()
    return page.locator(".panel").first


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def until_shown(element):
    """Until it is on the screen, and nothing covers it."""
    until(lambda: element.evaluate(_SHOWS))


def downloaded(control, folder):
    """The name and text of the file that a click saves. Firefox does not tell of it."""
    if control.page.context.browser.browser_type.name == "chromium":
        with control.page.expect_download() as download:
            control.click()
        return download.value.suggested_filename, download.value.path().read_text("utf-8")
    for old in folder.iterdir():
        old.unlink()
    control.click()

    def whole_files():
        with suppress(FileNotFoundError):  # it has just been renamed
            return [one for one in folder.iterdir() if one.suffix != ".part" and one.stat().st_size]

    (file,) = until(whole_files)
    return file.name, file.read_text("utf-8")


def small_targets(page):
    """The visible controls that a finger would miss."""
    return page.evaluate("""() =>
      [...document.querySelectorAll("a, button, select, input, summary")]
      .filter((control) => control.checkVisibility())
      .map((control) => (control.type === "checkbox" ? control.closest("label") : control))
      .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 44)
      .map((control) => control.outerHTML)""")
