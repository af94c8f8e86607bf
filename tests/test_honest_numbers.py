"""No score is wrong, stale or unexplained."""

import json
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import sacrebleu
from simuleval.evaluator.instance import LogInstance
from simuleval.evaluator.scorers.latency_scorer import ALScorer

from simulmask import Beam, Confidence, Greedy, InputError, Logits, ModelCard, Setup, Wording
from simulmask.scoring.instances import Instance
from simulmask.scoring.scores import score
from simulmask.text.languages import Language
from tests.support import oracles
from tests.support.models import tiny
from tests.support.tokenizers import ENGLISH, FRENCH, load
from tests.test_training import arguments

LINE = {
    "source": "a b c",
    "source_length": 3,
    "prediction": "x y",
    "reference": "x y",
    "delays": [2, 3],
}
OWN = "policy=custom", "policy._target_=own.Own"


@pytest.fixture
def evaluate(simulmask, small):
    def evaluate(*more):
        for name in ("own", "helper"):
            sys.modules.pop(name, None)
        return simulmask("eval", *small, "data.limit=2", "output_dir=run", *more)

    return evaluate


@pytest.fixture
def scored(simulmask):
    """The scores of another system's log, or the complaint."""

    def scored(*lines, more=()):
        records = [{"index": -index, **LINE, **line} for index, line in enumerate(lines)]
        Path("instances.log").write_text("\n".join(map(json.dumps, records)))
        done = simulmask("score", "run=.", *more)
        return done.err if done.status else json.loads(Path("scores.json").read_text())

    return scored


def write_policy(body, base="Policy", head=""):
    sys.modules.pop("own", None)
    Path("own.py").write_text(f"from simulmask import *\n{head}\nclass Own({base}):\n    {body}\n")


def test_a_missing_reference_is_absent():
    outputs = [" ".join(one.split()[:4]) for one in FRENCH] * 20  # more than a block
    first = FRENCH * 20
    second = [None, FRENCH[0], *[None] * (len(first) - 2)]
    first[1] = None
    instances = [
        Instance(index, "x", 1, one or "", output, more_references=[other or ""])
        for index, (output, one, other) in enumerate(zip(outputs, first, second, strict=True))
    ]
    instances.append(Instance(999, "x", 1, "a b", "a", more_references=["a c"]))
    texts = [*outputs, "a"], [[*first, "a b"], [*second, "a c"]]
    ours = score(instances, Language.from_code("fr"))
    assert ours.metrics["BLEU"] == sacrebleu.corpus_bleu(*texts).score < 50
    assert ours.metrics["chrF"] == sacrebleu.corpus_chrf(*texts).score
    assert ours.signatures["BLEU"].startswith("nrefs:var")


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("th", "แมวนอนอยู่บนเตียง"),
        ("km", "ឆ្មាដេកលើគ្រែ"),
        ("lo", "ແມວນອນຢູ່ເທິງຕຽງ"),
        ("my", "ကြောင်အိပ်နေသည်"),
    ],
)
def test_scripts_without_spaces_get_bleu_by_characters(scored, code, text):
    expected = sacrebleu.corpus_bleu([text[:-2]], [[text]], tokenize="char").score
    for delays, unit in [(len(text) - 2, "character"), (1, "word")]:
        line = {"prediction": text[:-2], "reference": text, "delays": [3] * delays}
        scores = scored(line, more=[f"target_lang={code}"])
        assert (scores["BLEU"], scores["latency_unit"]) == (pytest.approx(expected), unit)
        assert "tok:char" in scores["signatures"]["BLEU"]


@pytest.mark.parametrize("reference", ["x\u00a0y z", "x\u202f! z", "x  y", "x y "])
def test_a_references_length_is_simulevals(scored, reference):
    theirs = ALScorer()({0: LogInstance(json.dumps(LINE | {"index": 0, "reference": reference}))})
    assert scored({"reference": reference})["AL"] == pytest.approx(theirs)


@pytest.mark.parametrize("source", [["a.wav"], ["take 1", "samplerate: 16000 Hz"], "A.FLAC"])
def test_a_speech_log_needs_no_config(scored, source):
    times = {"source_length": 3000, "delays": [1000, 3000], "elapsed": [1500, 3700]}
    scores = scored({"source": source, **times})
    found = [scores[name] for name in ("latency_unit", "AL", "AL_CA", "ATD")]
    assert found == ["millisecond", 1250, 1850, None]


@pytest.mark.parametrize("delays", [[1, 2, 3], [1]])
def test_a_wrong_number_of_delays_is_named_by_line(scored, delays):
    words = {"prediction": "one two"}
    message = scored(words, {**words, "delays": delays}, words)
    assert f"line 2: {len(delays)} delays for 2 words" in message


@pytest.mark.parametrize(("delays", "cause"), [([1, 40], "far past"), ([3, 1], "fall")])
def test_impossible_delays_are_refused_by_line(scored, delays, cause):
    words = {"prediction": "one two"}
    message = scored(words, words, {**words, "delays": delays}, words)
    assert "line 3: " in message
    assert cause in message


@pytest.mark.slow
def test_a_runs_identity_covers_added_settings_and_own_code(evaluate):
    decide = (
        "def decide(self, progress): return Action.READ if progress.lag < LAG else Action.WRITE"
    )
    body = f"def __init__(self, more=0): pass\n    {decide}"
    Path("helper.py").write_text("LAG = 1")
    write_policy(body, head="from helper import LAG")
    evaluate(*OWN)
    assert "policy.more=<unset>, not 6" in evaluate(*OWN, "+policy.more=6").err
    write_policy(f"{body}  # a remark", head="from helper import LAG")
    assert "Already finished" in evaluate(*OWN).out
    Path("helper.py").write_text("LAG = 12")
    assert "another version of the code of own.Own" in evaluate(*OWN).err
    evaluate(*OWN, "+policy.more=6", "overwrite=true")
    assert "policy.more=6, not <unset>" in evaluate(*OWN).err
    write_policy(body.replace("<", "<="), head="from helper import LAG")
    assert "another version of the code" in evaluate(*OWN, "+policy.more=6").err


@pytest.mark.slow
def test_identities_cover_the_tokenizer_the_base_and_a_schedules_code(evaluate, simulmask):
    tiny("llama").save("base")
    write_policy("pass", "WaitKSchedule", "from simulmask.training.schedules import *")
    train = arguments("base", "output_dir=ck", "lora.rank=2", "schedule._target_=own.Own")
    simulmask(*train)
    adapter = "model.name=ck", "target_lang=de"
    evaluate(*adapter)
    write_policy("edited = True", "WaitKSchedule", "from simulmask.training.schedules import *")
    assert "another version of the code" in simulmask(*train).err
    tiny("llama").wordy.save("base")
    assert "another version of the adapter's base" in evaluate(*adapter).err
    assert "another version of the model" in simulmask(*train).err
    evaluate("model.name=base", "overwrite=true")
    load("gpt2").backend_tokenizer.save("base/tokenizer.json")
    assert "another version of the tokenizer" in evaluate("model.name=base").err


@pytest.mark.parametrize(
    ("added", "nearest"),
    [
        ("+logits.top_q=5", "logits.top_k"),
        ("+batchsize=2", "batch_size"),
        ("+model.dtpe=x", "model.dtype"),
    ],
)
def test_a_key_that_nothing_reads_gets_a_warning(evaluate, added, nearest):
    done = evaluate(added)
    assert done.status == 0
    assert f"nothing reads {added[1:].split('=')[0]}; the nearest setting is {nearest}" in done.err


def test_a_key_that_is_referred_to_gets_none(evaluate):
    assert evaluate("+lag=2", "policy.k=${lag}", "++logits.top_k=0").err == ""


@pytest.mark.parametrize("search", [Greedy(), Beam(2)])
@pytest.mark.parametrize(
    "controls",
    [{"temperature": 0.1}, {"repetition_penalty": 3}, {"top_k": 2}, {"guidance_scale": 1.2}],
)
def test_a_drafts_probability_is_the_models_own(search, controls):
    drafted = []

    class Watching(Confidence):
        def trusted(self, progress, drafts):
            drafted.append(drafts[0][0])
            return drafts[0]

    model = tiny("llama").wordy
    options = {"search": search, "logits": Logits(**controls), "max_chunk_tokens": 1}
    translator = model.translator(cache="recompute", policy=Watching(min_lag=1), **options)
    translator.translate(ENGLISH[:1])
    words = oracles.word_ids(translator, ENGLISH[0])[:1]
    stock = oracles.fresh_pass(model.stock, translator.setup.layout.prompt, words, []).softmax(-1)
    tokens = [
        ids[0] for ids in translator.setup.vocabulary.spellings(drafted[0].text) if len(ids) == 1
    ]
    assert pytest.approx(drafted[0].probability, rel=1e-3) in stock[tokens].tolist()


@pytest.mark.parametrize(
    ("more", "warning", "stated"),
    [
        (
            ["positions=contiguous"],
            "positions=contiguous has no",
            "cache:recompute|positions:arrival",
        ),
        (
            ["cache=keep", "positions=arrival", "position_offset=9"],
            "position_offset=9 has no",
            "cache:keep",
        ),
    ],
)
def test_a_setting_without_effect_is_named(evaluate, simulmask, more, warning, stated):
    with pytest.warns(UserWarning, match=warning):
        assert stated in evaluate(*more).out
    assert stated in simulmask("score", "run=run").out


def test_one_stored_setting_can_be_overridden_alone(simulmask, evaluate, llama_folder):
    more = "positions=contiguous", "prompt.template={source} in {target_lang}:", "output_dir=ck"
    assert "cache=keep, positions=contiguous" in simulmask(*arguments(llama_folder, *more)).out
    with pytest.warns(
        UserWarning, match="drops .*target_lang=de, cache=keep, positions=contiguous"
    ):
        ModelCard.load("ck", ignore_checkpoint=True)
    assert "model.override=[target_lang]" in evaluate("model.name=ck").err
    assert (
        "keep|positions:contiguous" in evaluate("model.name=ck", "model.override=[target_lang]").out
    )

    def resolved(name, **options):
        setup = Setup.resolve(ModelCard.load("ck", override=[name]), **options)
        return setup.layout.prompt_text.opening, setup.task.positions

    assert resolved("target_lang", target_lang="fr") == ("{source} in French:", "contiguous")
    assert resolved("positions", positions="group") == ("{source} in German:", "group")
    assert resolved("prompt", prompt=Wording(system="Hi"))[0] == "Hi\n{source} in German:"
    with pytest.raises(InputError, match="trained with prompt"):
        resolved("target_lang", target_lang="fr", prompt=Wording("{source} ="))


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        (
            "Policy",
            "def decide(self, progress): return True",
            "must return Action.READ or Action.WRITE, not True",
        ),
        ("Policy", "def decide(self, progress): pass", "not None"),
        ("WaitK", "def horizon(self, progress): pass", "horizon() must be a number"),
        ("WaitK", "def select(self, progress, drafts): return 1", "select() must return"),
        ("Adaptive", "def trusted(self, progress, drafts): return drafts", "trusted() must return"),
    ],
)
def test_a_policys_wrong_answer_is_an_error(evaluate, base, body, message):
    write_policy(body, base)
    done = evaluate(*OWN)
    assert (done.status, message in done.err, len(done.err.splitlines())) == (2, True, 1)


@pytest.mark.parametrize(
    ("head", "body", "line"),
    [
        ("", "def decide(self, _): {}['k']", 4),
        ("", "def __init__(self): {}['k']", 4),
        ("{}['k']", "pass", 2),
    ],
)
def test_a_policys_own_error_keeps_its_type_and_traceback(
    evaluate, simulmask, small, head, body, line
):
    write_policy(body, "WaitK", head)
    for done in (evaluate(*OWN), simulmask("translate", *small, *OWN, stdin=b"a b\nc d\n")):
        assert (done.status, "KeyError: 'k'" in done.err) == (2, True)
        assert done.err.count(f'own.py", line {line}') == 1
        assert "simulmask/" not in done.err.replace("/simulmask/tests", "")


@pytest.fixture
def wandb(monkeypatch):
    """Stands in for `wandb.init`, so that nothing is sent."""
    init = MagicMock()
    init.return_value.__enter__.return_value = init.return_value
    monkeypatch.setattr("wandb.init", init)
    monkeypatch.setattr("wandb.login", lambda **_: init.has_key)
    Path("run/wandb").mkdir(parents=True)
    return init


@pytest.mark.filterwarnings("ignore:wandb has no key")
@pytest.mark.slow
def test_a_run_that_was_logged_offline_is_still_uploaded(evaluate, wandb):
    for wandb.has_key, mode in [
        (False, "offline"),
        (False, "online"),
        (True, "online"),
        (True, "online"),
    ]:
        evaluate(f"wandb.mode={mode}")
    assert [call.kwargs["mode"] for call in wandb.call_args_list] == ["offline", "online"]


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "KeyError"])
def test_a_crash_is_marked_as_failed(evaluate, simulmask, wandb, llama_folder, error):
    write_policy(f"def decide(self, progress): raise {error}", "WaitK")
    evaluate(*OWN, "wandb.mode=offline")
    simulmask(
        *arguments(llama_folder, "output_dir=ck", "wandb.mode=offline", "train.learning_rate=1e30")
    )
    assert [call.kwargs for call in wandb.return_value.finish.call_args_list] == [
        {"exit_code": 1}
    ] * 2
