"""The commands, as a user runs them."""

import json
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.utils import instantiate

from simulmask import Policy, Translator
from simulmask.alignment import Aligner
from simulmask.cli.composing import composed, parse
from simulmask.cli.conf_folder import CONFIG_DIR, options
from simulmask.cli.main import COMMANDS
from simulmask.cli.overrides import quote_text_values
from simulmask.config.commands import EvalConfig
from simulmask.decoding.search import Search
from simulmask.scoring.instances import read_instances
from simulmask.text.segmenter import Segmenter
from simulmask.training.methods import Method
from simulmask.training.schedules import Schedule
from tests.support.runs import COMMAND, PATIENCE
from tests.support.tokenizers import ENGLISH

TRAIN = "train data.source=two data.reference=two output_dir=runs"


def record(folder):
    return yaml.safe_load(Path(folder, "run.yaml").read_text(encoding="utf-8"))


def test_the_default_evaluation_and_rescoring(simulmask):
    outcome = simulmask("eval", "output_dir=run")
    assert outcome.status == 0
    assert "tok:13a" in outcome.out
    names = {"instances.log", "config.yaml", "run.yaml", "scores.tsv", "scores.json"}
    assert {path.name for path in Path("run").glob("[!.]*")} == names | {"sentences.tsv"}
    assert set(os.listdir()) == {"run", ".stdin"}
    scores = json.loads(Path("run/scores.json").read_text())
    assert scores["BLEU"] > 50
    assert 3 < scores["LAAL"] < 4
    assert scores["sentences"] == 16
    assert scores["words_per_second"] > 0
    Path("run/scores.json").unlink()
    assert simulmask("score", "run=run").status == 0
    assert json.loads(Path("run/scores.json").read_text()) == scores


@pytest.mark.parametrize(
    "name", ["a,b.txt", "k=3.txt", "größe.txt", "my file (1).txt", "1.10", "it's"]
)
def test_awkward_paths_need_no_quoting(simulmask, small, name):
    Path(name).write_text("Hello there\n\nThanks\n")
    assert simulmask("eval", *small, f"data.source={name}", f"output_dir=out {name}").status == 0
    instances = read_instances(Path(f"out {name}/instances.log"))
    assert [(one.source, bool(one.prediction)) for one in instances] == [
        ("Hello there", True),
        ("", False),
        ("Thanks", True),
    ]


def test_model_name_drops_the_preset_and_no_is_norwegian(simulmask, small):
    simulmask(
        "eval", "model=flan-t5-base", *small, "target_lang=no", "data.limit=1", "output_dir=run"
    )
    assert record("run")["target_lang"] == "no"
    assert record("run")["prompt"]["separator"] == "\nNorwegian:"


def test_a_typed_template_and_a_policy_of_ones_own(simulmask, small):
    Path("my_policy.py").write_text(
        "from simulmask import Action, Policy\n"
        "class Once(Policy):\n"
        "    def __init__(self, words): self.words = words\n"
        "    def decide(self, progress):\n"
        "        return Action.READ if progress.words_read < self.words else Action.WRITE\n"
    )
    policy = "policy=custom", "policy._target_=my_policy.Once", "+policy.words=2"
    template = r"prompt.template=Übersetze, bitte: {source}\n{target_lang} ="
    more = "protect=false", "data.limit=1", "output_dir=run"
    assert simulmask("eval", *small, *policy, template, *more).status == 0
    assert record("run")["prompt"] == {"prefix": "Übersetze, bitte:", "separator": "\nFrench ="}
    assert set(read_instances(Path("run/instances.log"))[0].delays) == {2}


@pytest.mark.slow
def test_search_and_logit_control_from_the_command_line(simulmask):
    Path("terms.csv").write_text("museum,galerie\n")
    outcome = simulmask(
        *("translate", "model.dtype=float32", "policy=local_agreement", "search=speculative"),
        *(
            "logits.bad_words=[l'été, ouvert]",
            "logits.glossary=terms.csv",
            "logits.glossary_logit=9",
        ),
        "logits.processors=[{_target_:transformers.MinPLogitsWarper,min_p:0.0001}]",
        "stop_tokens=['.']",
        stdin=b"The museum is open every day.",
    )
    assert outcome.status == 0, outcome.err
    assert "galerie" in outcome.out
    assert "ouvert " not in outcome.out
    assert "." not in outcome.out


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("logits.bad_words=[l'été, 1.10,true]", ["l'été", "1.10", "true"]),
        ("logits.bad_words=['a, b',c]", ["a, b", "c"]),
        ("logits.bad_words=[]", []),
        (r"stop_tokens=['\n',5]", ["\n", 5]),
    ],
)
def test_lists_stay_as_typed(typed, value):
    (override,) = quote_text_values([typed], EvalConfig)
    assert OverridesParser.create().parse_override(override).value() == value


def test_a_run_is_overwritten_only_when_asked(simulmask, small):
    arguments = "eval", *small, "output_dir=run"
    simulmask(*arguments, "data.limit=2")
    assert "overwrite=true" in simulmask(*arguments, "data.limit=1").err
    assert len(read_instances(Path("run/instances.log"))) == 2
    assert simulmask(*arguments, "data.limit=1", "overwrite=true").status == 0
    assert len(read_instances(Path("run/instances.log"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate", "unknown command 'evaluate'"),
        ("eval polcy.k=3", "unknown setting 'polcy.k'"),
        ("eval policy=offline policy.k=3", "unknown setting 'policy.k'"),
        ("eval policy=waitk", "unknown policy 'waitk': use "),
        ("eval model=t6", "unknown model 't6'"),
        ("eval policy.k=0", "k must be a whole number of at least 1"),
        ("eval policy.k=three", "k must be a whole number"),
        ("eval policy.k=1,3", "add -m"),
        ("eval policy=custom", "_target_=... is required"),
        ("eval policy=custom policy._target_=no.Such", "policy: "),
        ("eval policy=ralcp", "add search=beam"),
        ("eval policy=confidence policy.threshold=2", "threshold must be at least 0 and at most 1"),
        ("eval policy=hold_n policy.min_lag=3 policy.max_lag=2", "max_lag must be"),
        ("eval policy=align_att policy.layer=6", "below this model's 6 layers"),
        ("eval search=beam search.num_hypotheses=5", "at most the beam_size of 4"),
        ("eval logits.temperature=0", "temperature must be above 0"),
        ("eval logits.order=[topk]", "not 'topk'"),
        ("eval logits.bias=[{text:a}]", "exactly one of logit, odds and never"),
        ("eval logits.bias=[chat]", "is not a bias such as"),
        ("eval logits.suppress_tokens=[99999]", "logits.suppress_tokens: token id 99999"),
        ("eval logits.forced_bos=zqxzqx", "tokens for this model, not one"),
        ("eval logits.glossary=missing", "cannot read missing"),
        ("eval logits.processors=[{_target_:builtins.dict}]", "must be a LogitsProcessor"),
        ("verify policy=hold_n", "a policy that only counts"),
        ("eval batch_size=many", "batch_size"),
        ("eval batch_size=0", "batch_size must be"),
        ("eval data.limit=-1", "data.limit must be"),
        ("eval cache=maybe", "cache must be auto, keep or recompute"),
        ("eval model.dtype=float7", "unknown dtype"),
        ("eval device=tpu9", "cannot use device"),
        ("eval target_lang=xx", "unknown language 'xx'"),
        ("eval target_lang=es", "use model.name="),
        ("eval model.name=./nowhere target_lang=fr", "cannot load model './nowhere'"),
        ("eval model.name=openai-community/gpt2", "set target_lang"),
        ("eval model.name=FacebookAI/xlm-roberta-base", "xlm-roberta model is bidirectional"),
        ("eval data.source=missing", "cannot read missing"),
        ("eval data.reference=two", "needs a data.source"),
        ("eval data.source=long data.reference=two", "long has 3 lines but two has 2"),
        ("eval data.source=long", "line 3 of long is longer than the limit of 505 source tokens"),
        ("eval output_dir=two/run", "two is not a folder"),
        ("eval test.en", "KEY=VALUE"),
        ("eval --target-lang fr", "write target_lang=VALUE"),
        ("eval positions=alibi", "positions for this model are arrival"),
        ("eval wandb.mode=on", "wandb.mode must be"),
        ("train output_dir=runs", "needs data.source and data.reference"),
        ("train data.source=two data.reference=two", "output_dir=... is required"),
        (f"{TRAIN} model=t5-small method=conversational", "encoder-decoder"),
        (f"{TRAIN} model=gpt2 positions=contiguous", "positions for this model are group, arrival"),
        (f"{TRAIN} policy=ralcp", "compares beams"),
        (f"{TRAIN} train.learning_rate=0", "must be above 0"),
        (f"{TRAIN} train.accumulation=3", "must be a multiple of 3"),
        (f"{TRAIN} train.max_length=2", "no usable pairs in two"),
        (f"{TRAIN} lora.load_in_4bit=true", "need a lora.rank"),
        (f"{TRAIN} schedule.k=[3,0]", "k must be"),
        (f"{TRAIN} schedule=alignment", "data.alignment go together"),
        (f"{TRAIN} schedule=alignment data.alignment=two", "line 1 of the alignments"),
        (f"{TRAIN} parallel=fsdp device=cpu", "needs GPUs"),
        ("verify picture=mask.doc", "picture must end in"),
        ("eval data.source=two data.dataset=x", "only one of"),
        ("eval data.test_set=wmt1066", "sacrebleu has no test set"),
        ("eval data.test_set=wmt14 target_lang=ro", "wmt14 has no en-ro"),
        ("eval data.source=two data.source_column=en", "has no column called en"),
        ("eval data.source=two data.timestamps=two", "line 1 of the timestamps"),
        ("eval source_rate=0", "source_rate must be above 0"),
        ("eval comet.model=x comet.command=no-such-command", "COMET needs"),
        ("eval data.source=two data.docids=two", "needs segment=auto"),
        ("eval segment=auto segment.max_words=0", "max_words must be"),
        ("eval segment=lines segment.context=1", "needs segment=auto"),
        ("eval data.source=two data.audio=two", "takes the place of data.source"),
        ("translate data.source=two data.audio=two", "not both"),
        ("translate speech.step=9", "speech.step must be"),
        ("serve host=0.0.0.0", "set SIMULMASK_TOKEN"),
        ("serve batch_size=8", "lower limits.streams"),
        ("serve port=70000", "port must be"),
        ("serve limits.streams=0", "limits.streams must be"),
        ("report", "runs=... is required"),
        ("report runs=.", "there is no instances.log"),
        ("score", "run=... is required"),
        ("score run=.", "cannot read instances.log"),
    ],
)
def test_bad_input_gets_one_line_before_any_weights_load(
    simulmask, monkeypatch, arguments, message
):
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", None)
    Path("two").write_text("a\nb\n")
    Path("long").write_text("a\nb\n" + "word " * 600)
    outcome = simulmask(*arguments.split())
    assert outcome.status == 2
    assert message in outcome.err
    assert len(outcome.err.splitlines()) == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize("path", sorted(CONFIG_DIR.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_option_composes_and_builds(path):
    group = path.parent.name
    decodes = group in ("search", "launcher", "segment", "recogniser")
    command = "eval" if decodes or path.stem in ("low_lag", "shared_task") else "train"
    command, output = ("align", "output") if group == "aligner" else (command, "output_dir")
    settings = composed(command, [f"{group}={path.stem}", f"{output}=run"])
    if path.stem == "custom":
        assert list(settings[group]) == ["_target_"]
        return
    if path.stem == "timed_words":
        settings.recogniser.file = "words.ctm"
    if path.stem == "shared_task":
        settings.model.update(name="a/b", url="http://127.0.0.1:1/v1")
    config = parse(command, settings)
    kinds = {"policy": Policy, "search": Search, "method": Method, "schedule": Schedule}
    kinds |= {"segment": Segmenter} if group == "segment" else {"aligner": Aligner}
    for name in kinds.keys() & settings.keys():
        assert isinstance(instantiate(getattr(config, name), _convert_="all"), kinds[name])


def test_help_and_score_do_not_import_torch(tmp_path):
    line = {"index": 0, "source_length": 1, "prediction": "a", "delays": [1], "reference": "a"}
    (tmp_path / "instances.log").write_text(json.dumps(line))
    for arguments, shown in [
        (["--help"], "translate"),
        (["eval", "--help"], "batch_size"),
        (["score", f"run={tmp_path}"], "LAAL"),
    ]:
        command = [sys.executable, "-X", "importtime", "-m", "simulmask", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert shown in done.stdout
        assert "hydra" in imported
        assert "torch" not in imported


def test_translate_writes_a_line_per_line(simulmask, small, llama_folder):
    lines = [ENGLISH[0], "", *ENGLISH[1:6]]
    translator = Translator.from_pretrained(
        llama_folder, target_lang="fr", max_target_tokens=16, dtype="float32"
    )
    expected = [result.text.split() for result in translator.translate(lines)]
    stdin = "\r\n".join(lines).encode("utf-8-sig")
    outcome = simulmask("translate", *small, "batch_size=3", stdin=stdin)
    assert outcome.status == 0
    assert [line.split() for line in outcome.out.splitlines()] == expected
    assert "line 1 was cut off" in outcome.err


def test_translate_goes_on_after_a_long_line(simulmask, small):
    typed = b"Hello\n" + b"word " * 600 + b"\nThanks\n"
    outcome = simulmask("translate", *small, "protect=false", stdin=typed)
    assert outcome.status == 2
    assert [bool(line) for line in outcome.out.splitlines()] == [True, False, True]
    assert "line 2 failed: longer than the limit" in outcome.err


def test_translate_finishes_earlier_lines_before_refusing_an_encoding(simulmask, small):
    outcome = simulmask("translate", *small, stdin="Hello\ncafé\n".encode("cp1252"))
    assert (outcome.status, len(outcome.out.splitlines())) == (2, 1)
    assert "not UTF-8 text (line 2)" in outcome.err


def read_until(descriptor, text):
    seen = b""
    while text.encode() not in seen:
        assert select.select([descriptor], [], [], PATIENCE)[0], seen
        block = os.read(descriptor, 4096)
        assert block, seen
        seen += block
    return seen.decode(errors="replace")


@pytest.mark.slow
def test_translate_writes_while_a_piped_line_is_still_open():
    command = [*COMMAND, "translate", "target_lang=de"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(b"The house is ve")
        assert read_until(process.stdout.fileno(), "Das") == "Das"
        assert process.communicate(b"ry small.", PATIENCE)[0] == b" Haus ist sehr klein.\n"


@pytest.mark.slow
def test_a_terminal_shows_both_sides_while_one_types():
    keyboard, terminal = pty.openpty()
    command = [*COMMAND, "translate", "target_lang=de"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, env=environment)
    try:
        read_until(keyboard, "Ctrl-D")
        os.write(keyboard, b"The house is very ")
        assert "The house is very" in read_until(keyboard, "Das Haus")
        os.write(keyboard, b"small.\n\x04")
        read_until(keyboard, "sehr klein.")
        assert process.wait(PATIENCE) == 0
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.slow
def test_a_sweeps_folders_can_be_named_in_any_setting(simulmask, small):
    simulmask("eval", "-m", *small, "policy.k=1,2", "data.limit=1", "output_dir=s")
    one, other = (str(path) for path in Path("s").glob("*,*"))
    assert simulmask("score", f"run={one}", f"baseline={other}").status == 0
    assert simulmask("score", "-m", f"run={one},{other}").out.count("LAAL") == 2
    for runs, count in [(f"[{one}, {other}]", 2), (one, 1)]:
        assert f"{count} run(s)" in simulmask("report", f"runs={runs}", f"baseline={one}").out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_just_the_groups_that_a_command_takes(simulmask, name):
    listed = simulmask(name, "--help").out.split("Settings, changed")[0]
    shown = dict(line.split(": ") for line in listed.splitlines() if ": " in line)
    groups = [one for one in shown if options(one) and "--config-dir" not in shown[one]]
    assert [shown[one] for one in groups] == [", ".join(options(one)) for one in groups]
    choices = (f"{one}={options(one)[0]}" for one in groups)
    assert simulmask(name, *choices, "--cfg", "job").status == 0
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        taken = compose(name, return_hydra_config=True).hydra.runtime.choices
    assert set(filter(options, taken)) == set(filter(options, shown))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("simulmask tr", ["translate ", "train ", "trace "]),
        ("simulmask eval policy=wa", ["wait_k "]),
        ("simulmask eval policy=confidence policy.t", ["policy.threshold="]),
        ("simulmask train meth", ["method._target_=", "method="]),
        ("simulmask eval meth", []),
        ("simulmask eval data.source=te", []),
    ],
)
def test_tab_completion(simulmask, monkeypatch, line, offered):
    monkeypatch.setenv("COMP_LINE", line)
    assert simulmask("-sc", "query=bash", "simulmask").out.splitlines() == offered
    assert "simulmask -sc query=bash" in simulmask("eval", "-sc", "install=bash").out


@pytest.mark.parametrize(
    ("typed", "prefix"),
    [
        (r"a\nb", "a\nb"),
        ("It costs ${5}, ${x} or ${", "It costs ${5}, ${x} or ${"),
        ("'It costs ${5}'", "It costs ${5}"),
        ("In ${target_lang}, ${oc.select:nothing,1}", "In fr, 1"),
    ],
)
def test_a_prompt_stays_as_typed(simulmask, small, typed, prefix):
    prompt = f"prompt.system={typed}", "prompt.template=: {source} ="
    assert simulmask("eval", *small, *prompt, "data.limit=1", "output_dir=run").err == ""
    assert record("run")["prompt"]["prefix"] == f"{prefix}\n:"
