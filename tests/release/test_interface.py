"""Names, signatures, commands and settings."""

import pytest

import simulmask
from tests.release.interface import breaks, command, members, parameters, settings
from tests.release.stored import expected

NAMES, SETTINGS = expected("names"), expected("settings")


def test_every_name_is_still_exported():
    assert {name.split(".")[1] for name in NAMES if name.count(".") == 1} <= {*simulmask.__all__}
    assert callable(simulmask.SimulEvalAgent)


@pytest.mark.parametrize("name", NAMES)
def test_a_released_call_still_binds(name):
    now = members(name)
    assert NAMES[name].keys() <= now.keys()
    for member, released in NAMES[name].items():
        if released is not None:
            assert list(breaks(released, now[member])) == [], member


@pytest.mark.parametrize(
    ("later", "is_broken"),
    [
        (lambda a, b=1, d=0, *, c=2, **more: 0, False),
        (lambda b, a=1, *, c=2: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda a, b=3, *, c=2: 0, True),
        (lambda a, b=1: 0, True),
        (lambda a, b=1, *, c=2, d: 0, True),
    ],
)
def test_the_comparison_of_signatures(later, is_broken):
    assert any(breaks(parameters(lambda a, b=1, *, c=2: 0), parameters(later))) == is_broken


@pytest.mark.parametrize("typed", SETTINGS)
def test_every_setting_stays_with_its_default(typed):
    released, now = dict(SETTINGS[typed]), settings(*typed.split())
    if released.get("output_dir", "???") not in ("???", None):  # a fresh folder, by any name
        assert now["output_dir"].startswith("runs/")
        del released["output_dir"]
    assert {key: now.get(key, "gone") for key in released} == released


def test_the_flags():
    assert command("--version").strip() == simulmask.__version__
    usage = command("--help")
    for name in (typed for typed in SETTINGS if " " not in typed):
        assert name in usage
        assert f"simulmask {name}" in command(name, "--help")
