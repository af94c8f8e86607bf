"""What a run says of the protections, and how one from before them goes on."""

import json
from pathlib import Path

import pytest
import yaml

from simulmask import Confidence, InputError, Translator, evaluate, load_run, make_report
from simulmask.text.protections import Protection

SOURCES = ["The house is small.", "We like the town.", "It rains."]
LOG, RECORD = Path("run/instances.log"), Path("run/run.yaml")
EARLIER, TODAY = 1, 2  # Confidence's min_lag


@pytest.fixture
def command(simulmask, small):
    Path("test.en").write_text("\n".join(SOURCES))
    common = *small, "data.source=test.en", "policy=confidence", "output_dir=run"
    return lambda *more: simulmask("eval", *common, *more)


def record():
    return yaml.safe_load(RECORD.read_text())


def as_of_an_earlier_release(keep=None):
    stored = record()
    del stored["settings"]["protect"], stored["config"]["protect"]
    RECORD.write_text(yaml.safe_dump(stored, sort_keys=False))
    LOG.write_text("".join(LOG.read_text().splitlines(keepends=True)[:keep]))


def outputs():
    return [(one.prediction, one.delays) for one in load_run("run").sentences]


def assert_is_as_begun():
    settings, scores = record()["settings"], json.loads(Path("run/scores.json").read_text())
    assert (settings["protect"], settings["policy.min_lag"]) == (False, EARLIER)
    assert (scores["signatures"]["decoding"][-10:], scores["protections"]) == ("protect:no", {})
    (warning,) = (text for text in scores["warnings"] if "earlier release" in text)
    assert f"(protect=false, policy.min_lag={EARLIER}); overwrite=true" in warning


def test_a_protected_run_counts_each_protection(command):
    command()
    lines = [json.loads(line) for line in LOG.read_text().splitlines()]
    acts = {"loops": 2}, {"loops": 1, "capitals": 1}, None
    changed = (line | {"protections": own} for line, own in zip(lines, acts, strict=True))
    LOG.write_text("".join(f"{json.dumps(line)}\n" for line in changed))
    printed = command().out
    scores = json.loads(Path("run/scores.json").read_text())
    assert scores["protections"] == dict.fromkeys(Protection, 0) | {"loops": 3, "capitals": 1}
    assert "|protect:yes" in printed
    assert "3   times the protection 'loops' acted" in printed
    assert "spelling" not in printed


@pytest.mark.parametrize("keep", [1, None], ids=["begun", "finished"])
def test_the_same_command_goes_on_as_it_began(command, keep):
    command("protect=false", f"policy.min_lag={EARLIER}")
    expected = outputs()
    as_of_an_earlier_release(keep)
    for _ in range(3):
        for typed in ("protect=true", f"policy.min_lag={TODAY}", f"policy={{min_lag:{TODAY}}}"):
            refused = command(typed)
            assert (refused.status, "was made with" in refused.err) == (2, True)
        assert command().status == 0
        assert outputs() == expected
        assert_is_as_begun()
    assert command("overwrite=true").status == 0
    settings = record()["settings"]
    assert (settings["protect"], settings["policy.min_lag"]) == (True, TODAY)
    assert "earlier release" not in command().err


def test_the_same_call_goes_on_as_it_began(command, llama_folder):
    translator = Translator.from_pretrained(
        llama_folder, target_lang="fr", max_target_tokens=16, dtype="float32"
    )
    evaluate(
        translator, SOURCES, output_dir="run", policy=Confidence(min_lag=EARLIER), protect=False
    )
    expected, policy = outputs(), Confidence()
    as_of_an_earlier_release(keep=1)
    for _ in range(3):
        with pytest.raises(InputError, match="protect=False, not True"):
            evaluate(translator, SOURCES, output_dir="run", policy=policy, protect=True)
        evaluate(translator, SOURCES, output_dir="run", policy=policy)
        assert outputs() == expected
        assert_is_as_begun()
    assert (policy.min_lag, translator.settings.protect) == (TODAY, True)


def test_only_an_earlier_releases_defaults_are_kept(command):
    command("protect=false", f"policy.min_lag={EARLIER}")
    assert "protect=False, not True" in command(f"policy.min_lag={EARLIER}").err
    assert f"min_lag={EARLIER}, not {TODAY}" in command("protect=false").err
    command("protect=false", "policy.min_lag=9", "overwrite=true")
    as_of_an_earlier_release()
    assert f"min_lag=9, not {TODAY}" in command().err


def test_an_earlier_run_is_repeated_and_reported_as_bare(simulmask, command):
    command("protect=false", "data.reference=test.en", "data.accept=[identical]")
    as_of_an_earlier_release()
    assert simulmask("eval", "run=run", "output_dir=again").status == 0
    assert load_run("again").record["settings"]["protect"] is False
    assert simulmask("eval", "run=run", "protect=true", "output_dir=new").status == 0
    systems = [row["system"] for row in make_report(["run", "new"], "out").table]
    assert systems == ["Confidence, bare", "Confidence, protected"]
