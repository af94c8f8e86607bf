"""A stored result stands only for the very bytes that made it, and replaces nobody's file."""

import hashlib
import os
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from simulmask import (
    InputError,
    ModelCard,
    Setup,
    Translator,
    WaitK,
    evaluate,
    hashing,
    pack_weights,
)
from simulmask.runs import older
from simulmask.runs.identity import Identity
from tests.support.models import tiny

RUN = {"sources": ["The house is small."], "output_dir": "run", "max_target_tokens": 2}


@pytest.fixture
def model(simulmask):
    return Path(tiny("llama").save("model"))


def change_last_byte(path):
    """Its size and date stay."""
    status, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_one_byte_of_the_weights(simulmask, small, model, monkeypatch):
    monkeypatch.setattr(older, "_SAMPLE_BYTES", 1)  # as for a large file, which has gaps
    arguments = "eval", *small, "model.name=model", "data.limit=1", "output_dir=run"
    assert simulmask(*arguments).status == 0
    assert "Already finished" in simulmask(*arguments).out
    change_last_byte(model / "model.safetensors")
    assert "was made with model=" in simulmask(*arguments).err


def test_a_large_file_is_read_once_per_version(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(hashing, "_SMALL_BYTES", 0)
    monkeypatch.setattr(hashing, "_SETTLED_SECONDS", -1)
    reads, read = [], hashing._read_and_hash
    monkeypatch.setattr(hashing, "_read_and_hash", lambda path: reads.append(path) or read(path))
    path = tmp_path / "weights"
    for version, content in enumerate([b"one", b"other"], start=1):
        path.write_bytes(content)
        assert {hashing.file_hash(path) for _ in range(3)} == {hashlib.sha256(content).hexdigest()}
        assert len(reads) == version


class ReadsAtOnce(WaitK):
    def for_checkpoint(self, find):
        find("lag.txt")
        return self


class ReadsLater(WaitK):
    def for_checkpoint(self, find):
        twin = ReadsLater()
        twin.find = find
        return twin

    def decide(self, progress):
        self.find("lag.txt")
        return super().decide(progress)


@pytest.mark.parametrize("policy", [ReadsAtOnce(), ReadsLater()])
@pytest.mark.parametrize("before", ["1", None])
def test_a_file_that_a_policy_is_handed(model, policy, before):
    def run():
        return evaluate(Translator.from_pretrained(model, target_lang="fr"), policy=policy, **RUN)

    if before:
        (model / "lag.txt").write_text(before)
    run()
    (model / "notes.txt").write_text("Nothing reads these.")
    run()
    (model / "lag.txt").write_text("2")
    with pytest.raises(InputError, match=r"another version of the policy's file lag\.txt"):
        run()


@pytest.mark.parametrize("weights", ["stock", "packed"])
def test_one_number_of_a_model_in_memory(model, weights):
    def run(change):
        loaded = AutoModelForCausalLM.from_pretrained(model)
        loaded.model.layers[0].mlp.up_proj.weight.data[-1, -2] += change
        pack_weights(loaded, weights)
        card = ModelCard.of(loaded, AutoTokenizer.from_pretrained(model))
        evaluate(Translator(loaded, Setup.resolve(card, target_lang="fr")), **RUN)

    run(0)
    run(0)
    with pytest.raises(InputError, match="was made with model="):
        run(0.5)


def test_one_number_of_a_policy(model):
    translator, policy = Translator.from_pretrained(model, target_lang="fr"), ReadsAtOnce()
    policy.table = torch.zeros(1000, dtype=torch.bfloat16)
    evaluate(translator, policy=policy, **RUN)
    policy.table[1] = 1
    with pytest.raises(InputError, match="another version of the tensors"):
        evaluate(translator, policy=policy, **RUN)


def test_a_model_that_is_no_longer_what_its_files_hold(model):
    translator = Translator.from_pretrained(model, target_lang="fr")
    evaluate(translator, **RUN)
    translator.model.model.norm.weight.data.zero_()
    with pytest.raises(InputError, match="was made with model="):
        evaluate(translator, **RUN)

    earlier = Translator.from_pretrained(model, target_lang="fr")
    tiny("llama").wordy.save("model")
    evaluate(earlier, overwrite=True, **RUN)
    with pytest.raises(InputError, match="was made with model="):
        evaluate(Translator.from_pretrained(model, target_lang="fr"), **RUN)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_that_appears_while_translate_runs(simulmask, small, overwrite):
    Path("intruder.py").write_text(
        "import pathlib, simulmask\n"
        "class Intruder(simulmask.WaitK):\n"
        "    def decide(self, progress):\n"
        "        pathlib.Path('out').write_text('mine')\n"
        "        return super().decide(progress)\n"
    )
    policy = "policy=custom", "policy._target_=intruder.Intruder"
    done = simulmask(
        "translate", *small, *policy, "output=out", f"overwrite={overwrite}", stdin=b"a b"
    )
    parts = [path.name for path in Path().glob("out.*.part")]
    if overwrite:
        assert (done.status, parts, Path("out").read_text() != "mine") == (0, [], True)
    else:
        assert (done.status, Path("out").read_text()) == (2, "mine")
        assert parts[0] in done.err


@pytest.mark.parametrize(
    ("stored", "now", "defaults", "difference"),
    [
        ({}, 3, {"k": 3}, None),
        ({}, 4, {"k": 3}, "k=<unset>, not 4"),
        ({}, None, {}, "k=<unset>, not None"),
        ({"k": 4}, 3, {"k": 3}, "k=4, not 3"),
    ],
)
def test_a_setting_that_a_stored_run_lacks_had_its_default(stored, now, defaults, difference):
    identity = Identity({"k": now}, defaults=defaults)
    assert identity.difference_from(Identity(stored).to_record()) == difference
