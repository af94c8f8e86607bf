"""Answers, examples, fields, stop strings, chat templates and presets."""

from copy import deepcopy
from datetime import date
from pathlib import Path

import pytest
import yaml
from transformers import AddedToken

from simulmask import InputError, ModelCard, Offline, Setup, WaitK, Wording
from simulmask.cli.conf_folder import CONFIG_DIR
from simulmask.decoding.search import Forced
from tests.support.models import Tiny, tiny
from tests.support.runs import outcome
from tests.support.streaming import force
from tests.support.tokenizers import ENGLISH, load
from tests.test_prompts import TURNS, prompt_text, with_chat_template

CHAT = TURNS.replace("BODY", "") + "\n"  # Jinja drops the last line break
EXAMPLES = [("Good day", "Bonjour"), ("</s> {source}", "Merci")]


def test_an_untuned_chat_model_is_given_the_start_of_its_answer():
    setup = with_chat_template(CHAT).setup(prompt=Wording())
    assert setup.vocabulary.decode(setup.layout.prompt.separator).endswith("model\nFrench:")
    assert setup.layout.prompt_text.stop == ("\n",)


def test_a_template_of_ones_own_is_left_as_it_is():
    setup = with_chat_template(CHAT).setup(prompt=Wording("Say: {source}"))
    assert setup.layout.prompt_text.opening.endswith("Say: {source}</s><s>model\n")
    assert not setup.layout.prompt_text.stop


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_a_forced_answer_is_on_the_tape_and_not_in_the_output(name):
    setup = tiny(name).setup(prompt=Wording("Say: {source}.", answer="In {target_lang}:"))
    assert setup.vocabulary.decode(setup.layout.prompt.separator).endswith("In French:")
    *_, (result,) = force(tiny(name), [("Good day", "Merci")], setup=setup)
    assert result.text == "Merci"


def test_examples_are_turns_of_a_chat_and_stay_text():
    setup = with_chat_template(CHAT).setup(prompt=Wording("{source}", "", examples=EXAMPLES))
    prefix, tokenizer = setup.layout.prompt.prefix, setup.vocabulary.tokenizer
    assert tokenizer.decode(prefix) == (
        "<s>user\nGood day</s><s>assistant\nBonjour</s>"
        "<s>user\n</s> {source}</s><s>assistant\nMerci</s><s>user\n"
    )
    assert prefix.count(tokenizer.eos_token_id) == 4


def test_examples_are_computed_and_held_once():
    bare, shown = (
        tiny("llama").translator(prompt=Wording(examples=one)) for one in (None, EXAMPLES * 5)
    )
    extra = len(shown.setup.layout.prompt.prefix) - len(bare.setup.layout.prompt.prefix)
    for translator in (bare, shown):
        for sentence in ENGLISH[:6]:
            translator.open(translator.setup.whole_source(sentence, ""))
        translator.step()
    assert shown.engine.backend.cache.held - bare.engine.backend.cache.held == extra > 100


def test_each_sentence_has_its_own_fields():
    translator = tiny("llama").translator(prompt=Wording("On {domain}\n{source}\n="))
    domains = ["law", "music", "law"]
    together = translator.translate([(ENGLISH[0], {"fields": {"domain": one}}) for one in domains])
    for domain, result in zip(domains, together, strict=True):
        written_out = Wording(f"On {domain}\n{{source}}\n=")
        assert result.text == translator.translate(ENGLISH[:1], prompt=written_out)[0].text
    assert together[0].text != together[1].text


def test_a_field_stays_text():
    setup = tiny("llama").setup(prompt=Wording("{a} {b}: {source}."))
    prefix = setup.varied(fields={"a": "</s>{b}{source}", "b": "x"}).layout.prompt.prefix
    assert setup.vocabulary.decode(prefix) == "</s>{b}{source} x:"


def test_fields_come_from_a_corpus_and_count_for_its_run(simulmask, small):
    def run(*domains):
        rows = "".join(f"{ENGLISH[0]}\tOui\t{one}\n" for one in domains)
        Path("a.tsv").write_text(f"en\tfr\tDomain\n{rows}")
        template = "prompt.template=On {domain}: {source} ="
        return simulmask("eval", *small, template, "data.source=a.tsv", "output_dir=run")

    assert run("law", "music", "law").status == 0
    one, other, again = (line.prediction for line in outcome("run")[0])
    assert one == again != other
    assert "the prompt's fields" in run("law", "law", "law").err
    refused = simulmask("eval", *small, "prompt.template={topic} {source} =")
    assert "line 1 of the bundled sample: the prompt holds {topic}" in refused.err


@pytest.mark.parametrize("policy", [WaitK(1), Offline()])
@pytest.mark.parametrize(
    ("stop", "target", "written"),
    [
        ("\n", " Le musée\nEnglish: The", "Le musée"),
        ("\n", "\n Le musée\n", "Le musée"),
        ("sée", " Le musée est", "Le mu"),
        ("est ouvert", " Le musée est ouvert tous", "Le musée"),
        ("est ouvert", " Le musée est fermé", "Le musée est fermé"),
        (". Note", " Le musée. Note: ceci", "Le musée"),
        ("<|end|>", " Le musée<|end|> est", "Le musée"),
    ],
)
def test_stop_strings(stop, target, written, policy):
    model = tiny("llama")
    setup = model.setup(prompt=Wording(stop=[stop]), cache="keep")
    ids = [*setup.vocabulary.encode(target), model.tokenizer.eos_token_id]
    translator = model.translator(setup, policy=policy, search=Forced({"Museum": ids}))
    assert translator.translate(["Museum"], max_target_tokens=60)[0].text == written


def test_arguments_reach_the_chat_template():
    model = with_chat_template("{{ tone }} {{ enable_thinking }}" + CHAT)
    assert prompt_text(model, prompt=Wording(chat_args={"tone": "{target_code}"}))[0].startswith(
        "fr False"
    )
    with pytest.raises(InputError, match="no variable 'tune'"):
        model.setup(prompt=Wording(chat_args={"tune": 1}))


def test_a_template_that_wants_language_codes_gets_them():
    template = (
        "{% for m in messages %}{% set p = m.content[0] %}{% if m.role == 'user' %}"
        "<s>{{ p.source_lang_code }}>{{ p.target_lang_code }} {{ p.text }}</s>"
        "{% else %}{{ m.content }}</s>{% endif %}{% endfor %}<s>"
    )
    assert prompt_text(with_chat_template(template), prompt=Wording()) == ("<s>en>fr", "</s><s>")


def test_a_base_model_is_not_chatted_with():
    """As Qwen's: its template ends a turn with a token that the model never ends with."""
    tokenizer = deepcopy(load("byte_level"))
    tokenizer.add_tokens([AddedToken("<|im_end|>", special=True)])
    tokenizer.chat_template = CHAT.replace("</s>", "<|im_end|>")
    model = Tiny(tiny("llama").stock, tokenizer)
    assert prompt_text(model, prompt=Wording()) == prompt_text(tiny("llama"))
    assert "<|im_end|>" in prompt_text(model, prompt=Wording(chat=True))[1]


def test_a_thought_that_the_template_opens_is_closed():
    model = with_chat_template(CHAT + "<think>\n\n")
    assert prompt_text(model, prompt=Wording("{source}"))[1].endswith("<think>\n\n</think>\n\n")


def test_a_prompt_does_not_hold_todays_date():
    model = with_chat_template("{{ strftime_now('%d %b %Y') }}" + CHAT)
    assert prompt_text(model, prompt=Wording())[0].startswith(f"{date(2025, 1, 1):%d %b %Y}")


def test_a_chat_run_of_the_release_resumes_with_its_prompt_and_date(simulmask, tmp_path):
    model = with_chat_template("{{ strftime_now('%Y') }}" + CHAT)
    command = "eval", f"model.name={model.save(tmp_path / 'chat')}", "target_lang=fr"
    command += "max_target_tokens=8", "data.limit=2", "output_dir=run"
    assert simulmask(*command).status == 0
    record = yaml.safe_load(Path("run/run.yaml").read_text())
    old = model.setup()  # edition 1
    prompt = old.layout.prompt.describe(old.vocabulary)
    prompt["prefix"] = prompt["prefix"].replace("2025", "2026")
    del record["prompt_edition"], record["digests"], record["digests_version"]
    Path("run/run.yaml").write_text(yaml.safe_dump(record | {"prompt": prompt}, sort_keys=False))
    Path("run/instances.log").write_text("")
    assert simulmask(*command).status == 0
    assert yaml.safe_load(Path("run/run.yaml").read_text())["prompt"] == prompt


def test_a_checkpoint_keeps_its_examples(simulmask, llama_folder):
    Path("shots.tsv").write_text("en\tfr\nGood day\tBonjour\n")
    train = "train", f"model.name={llama_folder}", "target_lang=fr", "train.max_steps=1"
    shots = "data.source=shots.tsv", "prompt.examples=shots.tsv"
    assert simulmask(*train, *shots, "output_dir=b").status == 0
    setup = Setup.resolve(ModelCard.load("b"))
    assert "Good day\nFrench: Bonjour" in setup.vocabulary.decode(setup.layout.prompt.prefix)


@pytest.mark.parametrize(
    ("preset", "stand_in", "k", "language", "separator"),
    [
        ("falcon-simulmask-en-fr", "falcon_rw", 5, "French", "\nAssistant:"),
        ("falcon-simulmask-en-nl", "falcon_rw", 5, "Dutch", "\nAssistant:"),
        ("falcon-simulmask-en-it", "falcon_rw", 5, "Italian", "\nAssistant:"),
        ("bloomz-simulmask-en-fr", "bloom", 3, "French", "#\nAssistant:"),
    ],
)
def test_the_papers_presets(simulmask, preset, stand_in, k, language, separator):
    name = yaml.safe_load((CONFIG_DIR / f"model/{preset}.yaml").read_text())["preset"]["name"]
    assert name == f"raffelm/{preset}"
    tiny(stand_in).save(name)  # a folder of that name comes before the hub
    command = "eval", f"model={preset}", "max_target_tokens=4", "data.limit=1", "protect=false"
    assert simulmask(*command, "output_dir=run").status == 0
    record = yaml.safe_load(Path("run/run.yaml").read_text())
    assert (record["cache"], record["positions"]) == ("keep", "alibi")
    assert record["settings"]["policy.k"] == outcome("run")[0][0].delays[0] == k
    assert record["prompt"] == {
        "prefix": f"Translate the following sentence from English to {language}:",
        "separator": separator,
    }
    for other in ("policy.k=2", "policy=hold_n"):
        assert simulmask(*command, other).status == 0
