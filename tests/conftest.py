import gc
import logging
import sys
import warnings
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest

from simulmask import UnevenSchedule, fine_tune
from simulmask.cli.main import main
from tests.support.colours import QUICK, SOURCES, TARGETS
from tests.support.models import tiny
from tests.support.training import arguments

PACKAGE = Path(__file__).parents[1] / "simulmask"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the tests that are marked slow")


def pytest_runtest_setup(item):
    if item.config.getoption("--quick") and item.get_closest_marker("slow"):
        pytest.skip("slow")


def pytest_collection_finish():
    gc.set_threshold(50_000)  # as the command does
    gc.freeze()  # or every full collection would walk through all of torch and transformers


@pytest.fixture(autouse=True)
def root_logger():
    """simulstream's scorers take it over as they are imported, with that test's standard error."""
    root = logging.getLogger()
    level = root.level
    yield
    root.setLevel(level)
    for handler in [one for one in root.handlers if type(one) is logging.StreamHandler]:
        root.removeHandler(handler)


@pytest.fixture(autouse=True)
def fast_machine(monkeypatch):
    """`eval` never falls behind its sound: each look at the clock takes 0.1 ms."""
    monkeypatch.setattr("simulmask.evaluation.recordings.perf_counter", count(0, 1e-4).__next__)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def simulmask(monkeypatch, capfd, tmp_path):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # the command adds its working folder
    # Hydra would compose every config twice, to see whether it sets hydra.mode.
    monkeypatch.setattr("hydra._internal.hydra.Hydra.get_mode", lambda *_, **__: None)

    def run(*arguments, stdin=b""):
        capfd.readouterr()
        (tmp_path / ".stdin").write_bytes(stdin)
        with (tmp_path / ".stdin").open() as file, warnings.catch_warnings(record=True) as seen:
            monkeypatch.setattr(sys, "stdin", file)
            monkeypatch.setattr(sys, "argv", ["simulmask", *arguments])
            try:
                main()
                status = 0
            except SystemExit as stop:
                status = stop.code
        out, err = capfd.readouterr()
        for one in seen:  # pytest keeps from standard error what the command would show there
            warnings.warn(one.message, stacklevel=1)
            err += f"simulmask: {one.message}\n" * Path(one.filename).is_relative_to(PACKAGE)
        return Outcome(status, out, err)

    return run


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory):
    return tiny("llama").save(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def decided(llama_folder, tmp_path_factory):
    """A checkpoint that knows the colours, and when to wait for them."""
    return fine_tune(
        *(llama_folder, SOURCES, TARGETS),
        output_dir=tmp_path_factory.mktemp("decided"),
        schedule=UnevenSchedule([1, 2, 6]),
        decision={"label": "regret", "sentences": 96},
        max_steps=400,
        learning_rate=5e-3,
        **QUICK,
    )


@pytest.fixture
def train(simulmask, llama_folder):
    def train(folder, *more, model=llama_folder, **data):
        outcome = simulmask(*arguments(model, f"output_dir={folder}", *more, **data))
        assert outcome.status == 0, outcome.err
        return outcome

    return train


@pytest.fixture
def small(llama_folder):
    """The settings of a quick run on a tiny model."""
    return [
        f"model.name={llama_folder}",
        "target_lang=fr",
        "max_target_tokens=16",
        "model.dtype=float32",
    ]
