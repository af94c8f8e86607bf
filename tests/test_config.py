"""A setting is declared once. The command, Python and a run's identity all go by that."""

import inspect
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml

from simulmask import InputError, Translator, WaitK, evaluate
from simulmask.cli.conf_folder import CONFIG_DIR
from simulmask.config.commands import EvalConfig
from simulmask.declaring import Checked, OneOrMore, setting


@dataclass(frozen=True)
class Inner(Checked):
    prefix = "inner."
    share: float = setting(0.5, above=0, most=1)
    mode: str | None = setting(among=("BLEU", "loss"))


@dataclass(frozen=True)
class Outer(Checked):
    count: int = setting(1, free=True, least=1)
    files: OneOrMore = setting()
    inner: Inner = setting(Inner)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": 0}, "count must be a whole number of at least 1, not 0"),
        ({"count": True}, "count must be a whole number of at least 1, not True"),
        ({"count": 1.5}, "count must be a whole number of at least 1, not 1.5"),
        ({"count": None}, "count must be a whole number of at least 1, not None"),
        ({"inner": {"share": 0}}, "inner.share must be above 0 and at most 1, not 0"),
        ({"inner": {"share": float("nan")}}, "inner.share must be above 0 and at most 1, not nan"),
        ({"inner": {"mode": "TER"}}, "inner.mode must be BLEU or loss, not 'TER'"),
        ({"inner": 3}, "inner must be a valid dictionary, not 3"),
    ],
)
def test_a_bad_value_gets_one_line(given, message):
    with pytest.raises(InputError) as refusal:
        Outer.parse(given)
    assert str(refusal.value) == message


def test_values_take_their_declared_form():
    parsed = Outer.parse({"count": "2", "files": Path("a"), "inner": {"mode": "bleu", "other": 1}})
    assert parsed.to_mapping() == {
        "count": 2,
        "files": "a",
        "inner": {"share": 0.5, "mode": "BLEU"},
    }
    assert Outer.parse(Outer.defaults()) == Outer()
    assert Outer.free_settings() == ["count"]
    with pytest.raises(InputError):
        replace(parsed, count=0)


def test_a_users_own_fields_are_left_alone():
    @dataclass(frozen=True)
    class Mine(WaitK):
        note: int = "as typed"

    assert Mine().note == "as typed"
    with pytest.raises(InputError, match="k must be"):
        Mine(k=0)


@pytest.mark.parametrize(
    "group", ["policy", "search", "segment", "schedule", "aligner", "recogniser"]
)
def test_a_yaml_has_the_defaults_of_its_class(group):
    for path in (CONFIG_DIR / group).glob("*.yaml"):
        values = yaml.safe_load(path.read_text())
        if (target := values.pop("_target_", "???")) != "???":
            declared = inspect.signature(resolve_name(target)).parameters
            for key in values.keys() - {"language_model", "file"}:
                default = declared[key].default
                assert values[key] == (list(default) if type(default) is tuple else default), path


def test_python_and_the_command_store_the_same_tree(simulmask, small, llama_folder):
    Path("source").write_text("The house is small.\n")
    assert simulmask("eval", *small, "data.source=source", "output_dir=a").status == 0
    options = {"target_lang": "fr", "dtype": "float32", "max_target_tokens": 16}
    run = evaluate(Translator.from_pretrained(llama_folder, **options), "source", output_dir="b")
    typed = yaml.safe_load(Path("a/run.yaml").read_text())
    assert run.record["settings"] == typed["settings"]
    assert run.record["config"].keys() == typed["config"].keys() == EvalConfig.defaults().keys()


def test_help_says_what_a_setting_means_and_shows_the_values_as_typed(simulmask):
    shown = simulmask("eval", "policy=confidence", "--help").out
    assert "the most sentences in a step" in shown
    assert "threshold: 0.5" in shown
