"""simulmask train, and what its checkpoints promise."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from transformers import AutoModelForCausalLM

from simulmask import InputError, ModelCard, Setup, Translator, WaitK, Wording
from simulmask.training.trainer import PackedTrainer
from tests.support.models import tiny
from tests.support.runs import TWO_RANKS, run
from tests.support.tokenizers import ENGLISH, GERMAN, load
from tests.support.training import VALIDATION, arguments, history, weights


@pytest.mark.parametrize(
    ("method", "cache"),
    [
        ("simulmask", "keep"),
        ("conversational", "keep"),
        ("prefix", "recompute"),
        ("offline", "recompute"),
    ],
)
def test_each_method_learns_and_its_checkpoint_needs_no_settings(train, simulmask, method, cache):
    few = "data.limit=2", "data.validation_limit=2", "batch_size=2", "schedule.k=3"
    outcome = train(
        "ck", f"method={method}", *VALIDATION, *few, "train.max_steps=240", "train.save_every=999"
    )
    assert "2 pairs used; skipped 0 empty, 0 too long" in outcome.out
    assert history("ck", "validation_loss")[0] < 0.5 < 5 < history("ck")[0]

    assert (
        simulmask(
            "eval", "model.name=ck", "model.dtype=float32", "data.limit=2", "output_dir=run"
        ).status
        == 0
    )
    record = yaml.safe_load(Path("run/run.yaml").read_text())
    scores = json.loads(Path("run/scores.json").read_text())
    assert (record["target_lang"], record["cache"]) == ("de", cache)
    assert [scores["BLEU"]] == history("ck", "validation_BLEU")
    assert [scores["LAAL"]] == history("ck", "validation_LAAL")
    if cache == "keep":
        translator = Translator.from_pretrained("ck", policy=WaitK(3))
        assert [result.text for result in translator.translate(ENGLISH[:2])] == GERMAN[:2]
    assert simulmask("verify", "model.name=ck", "data.limit=1").status == 0


def test_a_checkpoint_is_an_ordinary_model_and_refuses_other_settings(train):
    train("ck", "positions=group", "position_offset=100", "prompt.template={source} =")
    assert AutoModelForCausalLM.from_pretrained("ck")(torch.tensor([[5, 6]])).logits.shape[1] == 2
    card = ModelCard.load("ck")
    assert (
        Setup.resolve(card, target_lang="DE", prompt=Wording("{source} =")).layout.positions.offset
        == 100
    )
    assert Setup.resolve(card, cache="recompute").task.positions == "arrival"
    for options, message in [
        ({"target_lang": "fr"}, "target_lang='de'"),
        ({"prompt": Wording("{source}:")}, "prompt='{source} ='"),
        ({"positions": "contiguous"}, "positions='group'"),
        ({"position_offset": 64}, "position_offset=100"),
    ]:
        with pytest.raises(InputError, match=f"trained with {message}"):
            Setup.resolve(card, **options)
        Setup.resolve(
            ModelCard.load("ck", ignore_checkpoint=True), **{"target_lang": "de", **options}
        )
    load("gpt2").save_pretrained("ck")
    with pytest.raises(InputError, match="another tokenizer"):
        Setup.resolve(ModelCard.load("ck"))


VERSION_1 = """{
  "format_version": 1, "method": "conversational", "cache": "keep",
  "source_lang": "en", "target_lang": "de",
  "wording": {"template": "{source}:", "system": null, "chat": null},
  "prompt": {"opening": "{source}:", "next_turn": "\\n"}, "prompt_ids": [COLON],
  "positions": "arrival", "position_offset": null, "source_sees_target": true, "load_in_4bit": false
}"""


def test_record_formats(llama_folder, tmp_path):
    folder = shutil.copytree(llama_folder, tmp_path / "ck")
    text = VERSION_1.replace("COLON", str(load("byte_level").convert_tokens_to_ids(":")))
    (folder / "simulmask.json").write_text(text)
    assert Setup.resolve(ModelCard.load(folder)).layout.source_sees_target
    with pytest.raises(InputError, match="conversational model keeps its cache"):
        Setup.resolve(ModelCard.load(folder), cache="recompute")
    for damaged, message in [(text[:50], "damaged"), (text.replace(": 1,", ": 4,"), "newer")]:
        (folder / "simulmask.json").write_text(damaged)
        with pytest.raises(InputError, match=message):
            ModelCard.load(folder)


@pytest.mark.parametrize(
    ("name", "more"), [("gpt2", []), ("llama", ["lora.rank=2", "lora.dropout=0.1"])]
)
def test_a_killed_run_resumes_to_the_same_weights(
    train, simulmask, monkeypatch, tmp_path, name, more
):
    """Both have dropout, so the random state has to come back too."""
    model, more = tiny(name).save(tmp_path / "model"), [*more, "train.save_every=2"]
    train("whole", *more, model=model)

    def die_while_saving(trainer, folder):
        if trainer.state.global_step == 4:
            raise KeyboardInterrupt
        save(trainer, folder)

    save = PackedTrainer._save_rng_state
    with monkeypatch.context() as patch:
        patch.setattr(PackedTrainer, "_save_rng_state", die_while_saving)
        assert simulmask(*arguments(model, "output_dir=cut", *more)).status == 130
    assert "unfinished" in simulmask("eval", "model.name=cut").err
    assert "checkpoint-2" in train("cut", *more, model=model).err

    assert history("cut") == history("whole")
    torch.testing.assert_close(weights("cut"), weights("whole"), atol=0, rtol=0)
    assert not list(Path("cut").glob("checkpoint-*"))


def test_a_folder_is_never_overwritten_unasked(train, simulmask, llama_folder):
    train("ck", "lora.rank=2")
    assert "already trained" in train("ck", "lora.rank=2").out
    shutil.copytree(llama_folder, "other")
    for more, message in [
        (["output_dir=ck"], "trained with lora.rank=2, not None"),
        (["output_dir=ck", "lora.rank=2", "data.limit=3"], "trained with data=16 lines"),
        (["output_dir=other"], "simulmask did not write it"),
        ([f"output_dir={llama_folder}", "overwrite=true"], "holds the model to be tuned"),
    ]:
        assert message in simulmask(*arguments(llama_folder, *more)).err
    train("ck", "overwrite=true")
    assert not list(Path("ck").glob("adapter_*"))


@pytest.mark.parametrize("name", ["llama", "bloom"])
def test_accumulation_and_checkpointing_change_no_loss(train, tmp_path, name):
    model = tiny(name).save(tmp_path / "model")
    train("plain", model=model)
    train("lean", "train.accumulation=3", "train.gradient_checkpointing=true", model=model)
    assert history("lean") == pytest.approx(history("plain"), abs=2e-3)
    assert history("lean", "grad_norm") == pytest.approx(history("plain", "grad_norm"), rel=2e-3)


@pytest.mark.slow
def test_two_processes_train_to_the_same_loss_as_one(train, llama_folder):
    more = *VALIDATION, "data.validation_limit=2", "train.save_every=4"
    train("one", *more)
    done = run(*TWO_RANKS, *arguments(llama_folder, "output_dir=two", *more))
    assert done.stdout.count("Saved in two") == 1
    assert len(history("two")) == 6
    for key in ("loss", "grad_norm", "validation_loss"):
        assert history("two", key) == pytest.approx(history("one", key), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("llama", ["lora.rank=4", "train.gradient_checkpointing=true"]),
        ("falcon_rw", ["lora.rank=4"]),
        ("llama", ["lora.rank=4", "lora.load_in_4bit=true"]),
    ],
)
def test_an_adapter_runs_as_it_was_trained_from_any_folder(
    train, simulmask, monkeypatch, name, more
):
    tiny(name).save("base")
    train("ck", *more, *VALIDATION, "data.validation_limit=2", "train.max_steps=12", model="base")
    assert history("ck")[-1] < history("ck")[0]
    assert Path("ck/adapter_model.safetensors").exists()
    monkeypatch.chdir("ck")
    assert (
        simulmask(
            "eval", "model.name=.", "model.dtype=float32", "data.limit=2", "output_dir=run"
        ).status
        == 0
    )
    scores = json.loads(Path("run/scores.json").read_text())
    assert [scores["BLEU"], scores["LAAL"]] == history(".", "validation_BLEU") + history(
        ".", "validation_LAAL"
    )
    assert simulmask("verify", "model.name=.", "data.limit=1", "picture=mask.png").status == 0
    assert Path("mask.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("positions", ["group", "contiguous"])
def test_bfloat16_stays_close_to_float32(train, positions):
    more = f"positions={positions}", *VALIDATION, "data.validation_limit=1"
    train("exact", *more)
    train("fast", *more, "model.dtype=bfloat16")
    assert history("fast") != history("exact")
    assert history("fast") == pytest.approx(history("exact"), rel=0.02)


def test_further_tuning_inherits_the_checkpoints_settings(train, simulmask):
    train("first", "positions=contiguous", "prompt.template={source} =")
    second = [one for one in arguments("first", "output_dir=second") if one != "target_lang=de"]
    assert simulmask(*second).status == 0
    assert ModelCard.load("second").record == ModelCard.load("first").record


def test_wandb_without_a_key_logs_offline_and_never_prompts(train, monkeypatch, tmp_path):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "no-netrc"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    with pytest.warns(UserWarning, match="no key"):
        train("sweep", "-m", "wandb.mode=online", "train.seed=1,2")
    logs = list(Path("sweep").glob("*train.seed=?*/wandb/offline-run-*/*.wandb"))
    assert logs[0].name != logs[1].name
    assert all(b"grad_norm" in log.read_bytes() for log in logs)
