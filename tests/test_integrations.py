"""What particular models, launchers and harnesses expect, on stand-ins built like them."""

import ast
import re
import sys
import tomllib
from copy import deepcopy
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file
from transformers import AddedToken, AutoConfig, AutoModelForSeq2SeqLM

from simulmask import InputError, ModelCard, Setup, Translator, Wording
from simulmask.evaluation.identity import prompted_as_stored
from simulmask.models.t5 import T5
from simulmask.text.sentence_ends import _word_lists
from tests.support import tokenizers
from tests.support.models import Tiny, tiny
from tests.support.runs import COMMAND, outcome, run
from tests.test_prompts import prompt_text, with_chat_template
from tests.test_wording import CHAT

ROOT = Path(__file__).parents[1]
# As gpt-oss's: only the last answer ends with an end token.
HARMONY = (
    "{% for m in messages %}<|start|>{{ m.role }}"
    "{{ '<|channel|>final' if m.role == 'assistant' else '' }}<|message|>{{ m.content }}"
    "{{ '</s>' if m.role == 'assistant' and loop.last and not add_generation_prompt "
    "else '<|end|>' }}{% endfor %}{{ '<|start|>assistant' if add_generation_prompt else '' }}"
)


def newest(model, target_lang="fr", **options):
    card = ModelCard.of(model.stock, model.tokenizer)
    return Setup.resolve(card, target_lang=target_lang, **options)


def madlad():
    tokenizer = deepcopy(tokenizers.load("t5_like"))
    tokenizer.add_tokens([f"<2{code}>" for code in ("en", "fr", "zh", "zh_Hant", "iw", "nl", "NL")])
    return Tiny(tiny("t5").stock, tokenizer)


@pytest.mark.parametrize(
    ("language", "mark"),
    [("fr", "fr"), ("fr-CA", "fr"), ("zh", "zh"), ("zh-TW", "zh_Hant"), ("he", "iw"), ("nl", "nl")],
)
def test_madlad_is_told_its_target_by_a_mark(language, mark):
    model = madlad()
    setup = newest(model, language)
    prompt = setup.layout.prompt
    ids = [*prompt.prefix, *setup.vocabulary.encode(" the"), *prompt.source_end]
    assert ids == model.tokenizer.encode(f"<2{mark}> the")


def test_madlad_refuses_a_language_without_a_mark_unless_given_a_template():
    with pytest.raises(InputError, match="does not know Basque"):
        newest(madlad(), "eu")
    assert prompt_text(madlad(), target_lang="eu", prompt=Wording("<2en> {source}"))[0] == "<2en>"


@pytest.mark.parametrize("edition", [1, 2])
def test_a_stored_run_goes_on_with_the_prompt_that_it_had(simulmask, monkeypatch, edition):
    command = "eval", f"model.name={madlad().save('madlad')}", "target_lang=fr", "data.limit=2"
    command += "max_target_tokens=4", "model.dtype=float32"
    with monkeypatch.context() as earlier:
        earlier.setattr("simulmask.models.setup.EDITION", edition)
        assert simulmask(*command, "output_dir=old").status == 0
    whole, log = outcome("old"), Path("old/instances.log")
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    assert "1 of 2 sentences are left" in simulmask(*command, "output_dir=old").err
    assert outcome("old") == whole
    assert simulmask(*command, "output_dir=new").status == 0
    old, new = (yaml.safe_load(Path(one, "run.yaml").read_text()) for one in ("old", "new"))
    assert old["prompt"]["prefix"] == "translate English to French:"
    assert new["prompt"]["prefix"] == "<2fr>"


@pytest.mark.parametrize("order", [1, -1], ids=["as installed", "reversed"])
def test_madlads_output_layer_is_never_taken_for_its_embeddings(tmp_path, monkeypatch, order):
    """Releases of transformers differ in the order in which they tie the weights."""
    model = tiny("t5")
    file = model.save(tmp_path) / "model.safetensors"
    weights = load_file(file)
    weights["decoder.embed_tokens.weight"] = weights.pop("shared.weight")
    save_file(weights, file)
    ties = dict(list(type(model.stock)._tied_weights_keys.items())[::order])
    monkeypatch.setattr(type(model.stock), "_tied_weights_keys", ties)
    if next(iter(ties)) == "lm_head.weight":
        with pytest.raises(InputError, match="output layer wrongly"):
            Translator.from_pretrained(tmp_path, target_lang="fr", dtype="float32")
        with pytest.raises(InputError, match="output layer wrongly"):
            Translator(AutoModelForSeq2SeqLM.from_pretrained(tmp_path), newest(model))
    else:
        loaded = Translator.from_pretrained(tmp_path, target_lang="fr", dtype="float32").model
        assert torch.equal(loaded.encoder.embed_tokens.weight, model.stock.shared.weight)


def test_umt5_is_refused_where_its_own_output_layer_would_be_scaled():
    sizes = {"vocab_size": 8, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    model = AutoModelForSeq2SeqLM.from_config(AutoConfig.for_model("umt5", **sizes))
    vars(model.config).pop("scale_decoder_outputs", None)  # as in transformers 5.17
    T5().check_weights(model)
    model.lm_head.weight = torch.nn.Parameter(torch.randn(8, 8))
    with pytest.raises(InputError, match="output layer wrongly"):
        T5().check_weights(model)
    model.config.scale_decoder_outputs = False
    T5().check_weights(model)


def test_gpt_oss_is_chatted_with_and_answers_in_its_final_channel():
    model = with_chat_template(HARMONY)
    names = "start", "channel", "message", "end"
    model.tokenizer.add_tokens([AddedToken(f"<|{name}|>", special=True) for name in names])
    setup = newest(model)
    assert setup.layout.prompt_text.opening.endswith(
        "{source}<|end|><|start|>assistant<|channel|>final<|message|>French:"
    )
    assert "<|" not in setup.amended(edition=2).layout.prompt_text.opening


@pytest.mark.parametrize("order", [1, -1])
def test_marian_takes_the_mark_that_names_the_script_or_country(tmp_path, order):
    codes = "cmn zho cmn_Hans cmn_Hant por pob srp srp_Cyrl srp_Latn fra"
    marks = [f">>{code}<<" for code in codes.split()[::order]]
    model = Tiny(tiny("marian").stock, tokenizers.marian(tmp_path, marks))
    wanted = dict.fromkeys(("zh", "zh-CN", "cmn"), "cmn_Hans") | {"zh-TW": "cmn_Hant"}
    wanted |= {"pt-BR": "pob", "pt": "por", "pt-PT": "por", "fr-CA": "fra"}
    wanted |= {"sr": "srp_Cyrl", "sr-Latn": "srp_Latn"}

    def mark(setup):
        return model.tokenizer.convert_ids_to_tokens(setup.layout.prompt.prefix[0]).strip("<>")

    assert {code: mark(newest(model, code)) for code in wanted} == wanted
    assert mark(newest(model, "pt-BR").amended(edition=2)) == "por"


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("Unbabel/TowerInstruct-7B-v0.2", "<s>user\nTranslate"),
        ("utter-project/EuroLLM-1.7B-Instruct", "<s>system\n</s><s>user\nTranslate"),
        ("beside-eurollm/other", "<s>system\nYou are a translator."),
    ],
)
def test_the_system_turn_is_the_one_that_the_model_was_trained_with(name, start):
    model = with_chat_template(CHAT)
    model.tokenizer.name_or_path = name
    assert newest(model).layout.prompt_text.opening.startswith(start)
    assert (
        newest(model).amended(edition=2).layout.prompt_text.opening.startswith("<s>system\nYou are")
    )
    assert prompt_text(model, prompt=Wording(system="Hi"))[0].startswith("<s>system\nHi</s>")


def windowed(window, **changes):
    model = tiny("gemma3")
    stock = deepcopy(model.stock)
    stock.config.update({"sliding_window": window, **changes})
    return Tiny(stock, model.tokenizer)


@pytest.mark.parametrize(
    ("window", "changes", "offset"),
    [
        (512, {}, 256),
        (1024, {}, 512),
        (4096, {}, 1024),
        (128, {}, 1024),
        (512, {"layer_types": ["full_attention"] * 2}, 1024),
    ],
)
def test_source_and_target_share_a_sliding_window(window, changes, offset):
    assert newest(windowed(window, **changes), cache="keep").layout.positions.offset == offset


def test_what_is_stored_keeps_its_offset():
    setup = newest(windowed(512), cache="keep", prompt=Wording("{source} ="))
    for one in (setup, setup.varied(None, "de", None)):
        assert prompted_as_stored(one, {"prompt_edition": 2}).layout.positions.offset == 1024
    for begun, offset in [(setup, 256), (setup.amended(edition=2), 1024)]:
        record = begun.record("simulmask")
        # As a training resumes.
        resumed = setup.amended(edition=record.prompt_edition, prompt=record.prompt)
        assert record.position_offset == resumed.layout.positions.offset == offset


@pytest.mark.parametrize("gpus", [None, "2,3"])
@pytest.mark.slow
def test_local_jobs_see_the_gpus_that_the_command_sees(tmp_path, monkeypatch, small, gpus):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if gpus:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
    Path("telling.py").write_text(
        "import os, pathlib, simulmask\n"
        "class Policy(simulmask.Offline):\n"
        "    pathlib.Path('seen').write_text(str(os.environ.get('CUDA_VISIBLE_DEVICES')))\n"
    )
    sweep = "eval", "-m", "launcher=submitit_local", "data.limit=1", "output_dir=s"
    run(*COMMAND, *sweep, *small, "policy=custom", "policy._target_=telling.Policy")
    assert Path("seen").read_text() == str(gpus)


@pytest.fixture
def simuleval(monkeypatch, llama_folder):
    """Builds the agent as SimulEval's command does."""
    from simuleval.utils import agent

    def build(flags, settings=""):
        name = "simulmask.SimulEvalAgent"
        own = ["--settings", f"model.name={llama_folder}", "target_lang=fr", *settings.split()]
        monkeypatch.setattr(sys, "argv", ["simuleval", "--agent-class", name, *flags.split(), *own])
        monkeypatch.setattr(agent, "EVALUATION_SYSTEM_LIST", [])
        return agent.build_system_args()[0]

    return build


@pytest.mark.parametrize(
    ("flags", "settings", "dtype"),
    [
        ("--fp16", "", torch.float16),
        ("--dtype fp16 --device cpu", "device=cpu model.dtype=float16", torch.float16),
        ("--dtype fp32", "", torch.float32),
        ("", "model.dtype=bfloat16", torch.bfloat16),
    ],
)
def test_simulevals_number_format_takes_effect(simuleval, flags, settings, dtype):
    assert simuleval(flags, settings).translator.model.dtype == dtype


@pytest.mark.parametrize(
    ("flags", "settings", "message"),
    [
        ("--device cuda:99", "", "cannot use device 'cuda:99'"),
        ("--device cpu", "device=meta", "contradicts device=meta"),
        ("--device cpu", "model.device_map=auto", "contradicts model.device_map"),
        ("--dtype fp32", "model.dtype=bfloat16", "contradicts model.dtype"),
    ],
)
def test_simulevals_flags_are_not_ignored(simuleval, capsys, flags, settings, message):
    with pytest.raises(SystemExit):
        simuleval(flags, settings)
    assert message in capsys.readouterr().err


def test_a_system_folder_may_name_the_device(monkeypatch, llama_folder, tmp_path, capsys):
    from simuleval.utils.agent import build_system_args

    settings = f"model.name={llama_folder} target_lang=fr"
    system = {"agent_class": "simulmask.SimulEvalAgent", "settings": settings, "dtype": "fp16"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", ["simuleval", "--system-dir", str(tmp_path)])
    Path("main.yaml").write_text(yaml.safe_dump(system))
    assert build_system_args()[0].translator.model.dtype == torch.float16
    Path("main.yaml").write_text(yaml.safe_dump(system | {"device": "cuda:99"}))
    with pytest.raises(SystemExit):
        build_system_args()
    assert "cannot use device 'cuda:99'" in capsys.readouterr().err


def test_a_built_agent_refuses_to_be_moved(simuleval, capsys):
    agent = simuleval("--device cpu --dtype fp32")
    for device, fp16 in [("meta", False), ("cpu", True)]:
        with pytest.raises(SystemExit):
            agent.to(device, fp16=fp16)
        assert "cannot be moved" in capsys.readouterr().err


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (one for name, one in project["optional-dependencies"].items() if name != "dev")
    needs = [need for group in (project["dependencies"], *extras) for need in group]
    declared = {re.match(r"[\w-]+", need)[0] for need in needs} | {"simuleval"}  # by scripts/setup
    imported = set()
    for file in (ROOT / "simulmask").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add(getattr(node, "module", node.names[0].name).split(".")[0])
    owners = packages_distributions()
    assert not {
        module
        for module in imported - sys.stdlib_module_names
        if not declared & {one.lower().replace("_", "-") for one in owners.get(module, [module])}
    }


def test_yasbd_has_the_word_lists_that_the_segmenter_reads():
    assert "Der" in _word_lists("de").starters - _word_lists("en").starters
    assert "と" in _word_lists("ja").after_quotes
    assert "dr" in _word_lists("eu").short  # a language without rules of its own
