import pytest

from tests.release.stored import unpack


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A working folder with all that the release stored."""
    unpack(tmp_path)
    monkeypatch.chdir(tmp_path)
