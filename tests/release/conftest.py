import re
import subprocess
import sys

import pytest

from tests.release.stored import BARE, BASE, unpack


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A working folder with all that the releases stored."""
    unpack(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Of a server in a process of its own."""
    unpack(folder := tmp_path_factory.mktemp("served"))
    settings = *BASE, *BARE, "cache=keep", "port=0", "token=secret", "limits.message_bytes=500"
    command = [sys.executable, "-m", "simulmask", "serve", *settings]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.kill()
