"""What the manual says in prose and tables, as programs."""

from pathlib import Path

import pytest
from transformers import AutoTokenizer

import simulmask as public
from simulmask import (
    Action,
    Adaptive,
    Finished,
    InputError,
    Logits,
    Method,
    Policy,
    Question,
    Read,
    Schedule,
    Talk,
    Translator,
    WaitK,
    Written,
)
from tests.release.stored import (
    BARE,
    BASE,
    DATA,
    TRAINING,
    expected,
    loaded_translator,
    losses,
    outputs,
    read,
)

pytestmark = [
    pytest.mark.usefixtures("stored"),
    pytest.mark.filterwarnings("ignore:the translation was cut off"),
]
SENTENCE = "The cat sleeps on the bed."
TEXT, DELAYS = expected("finished")[0]


def load(**options):
    usual = {"target_lang": "fr", "cache": "keep", "policy": WaitK(2), "max_target_tokens": 12}
    usual |= {"protect": False}  # as the changelog says, for the release's very output
    return Translator.from_pretrained("base", dtype="float32", device="cpu", **usual | options)


def translate(translator, **settings):
    (result,) = translator.translate([SENTENCE], **settings)
    return result.text, result.delays


def assert_has(thing, names):
    assert [name for name in names.split() if not hasattr(thing, name)] == []


def test_the_names():
    assert_has(public, "Settings Translation Chunk Tentative Lines Sample Answer Output Batch")
    assert_has(public, "Checkpoint Run Report Recogniser Listener SimulEvalAgent align export")
    assert_has(public, "ReadWrite Offline Confidence HoldN LocalAgreement Ralcp AlignAtt Learned")
    assert_has(public, "Lsg Taf LanguageModel Retranslate")
    assert_has(public, "ReadWriteSchedule UnevenSchedule AlignmentSchedule")


def test_the_batch_calls_and_stream():
    translator = load()
    (result,) = translator.translate([SENTENCE])
    assert (result.text, result.delays) == (TEXT, DELAYS)
    assert list(translator.translations([SENTENCE], keep_going=True)) == [result]
    assert list(translator.completions([(7, SENTENCE)])) == [(7, result)]
    assert list(translator.stream(SENTENCE.split())) == result.chunks
    assert (result.source_length, result.capped) == (6, True)
    assert_has(result, "unwritable_tokens computed_tokens reencoded_tokens backtracked_tokens")
    assert_has(result, "hypotheses timing error revisions last_changes")
    with pytest.raises(InputError):
        translator.translate(["word " * 5000])


def test_a_model_that_is_already_loaded():
    translator = loaded_translator(public.pack_weights)
    assert translate(translator, policy=WaitK(2), protect=False) == (TEXT, DELAYS)


def test_a_talk_by_hand_and_followed():
    translator = load()
    talk, events = Talk(translator), []
    talk.feed(SENTENCE)
    talk.end_sentence()
    while not any(isinstance(event, Finished) for event in events):
        events += talk.advance()
        translator.step()
    assert events == list(Talk(translator).follow([SENTENCE]))
    assert {type(event) for event in events} == {Read, Written, Finished}
    first = next(event for event in events if isinstance(event, Finished))
    assert first.translation.text == TEXT


class Counting(Policy):
    def __init__(self, lag):
        self.lag = lag

    def decide(self, progress):
        is_early = progress.words_read < self.lag + progress.chunks_written
        return Action.READ if is_early else Action.WRITE


class Drafting(Counting):
    def horizon(self, progress):
        return 2

    def questions(self, progress):
        return [Question(words=progress.words_read, guess=" now", chunks=1)]

    def select(self, progress, drafts):
        chunk, (answer,) = drafts[0][0], progress.answers
        assert 0 < chunk.probability <= 1
        assert 0 <= chunk.attended_word < progress.words_read == len(chunk.attention)
        assert chunk.distribution.divergence(answer.distribution) > 0
        assert_has(progress, "lag source target source_lang target_lang fields")
        assert_has(chunk, "text ids entropy alternatives hidden")
        assert_has(chunk.distribution, "log_probabilities best")
        return drafts[0][:1]

    def attention_layer(self, layers):
        return layers - 1

    def hidden_layer(self, layers):
        return layers


class Trusting(Adaptive):
    def trusted(self, progress, drafts):
        return drafts[0]


@pytest.mark.parametrize("policy", [Counting(2), Drafting(2), Trusting(min_lag=2)])
def test_policies(policy):
    assert translate(load(policy=policy)) == (TEXT, DELAYS)


def test_a_logits_processor():
    ids = AutoTokenizer.from_pretrained("base").encode(" il")

    def only_il(input_ids, scores):
        scores[:, ids[0]] += 100
        return scores

    assert set(translate(load(logits=Logits(processors=[only_il])))[0].split()) == {"il"}


def test_what_a_metric_and_a_loss_are_given():
    def length(output):
        assert_has(output, "source prediction delays reference references source_length fields")
        return len(output.words)

    def loss(batch):
        assert_has(batch, "labels chunk words_read source_length sentence pairs")
        return batch.logits[:, 0] * 0 + 7

    run = public.evaluate(load(), [SENTENCE], [TEXT], metrics=[length])
    assert run.scores["length"] == len(DELAYS)
    training = {"target_lang": "fr", "max_steps": 1, "output_dir": "own"}
    public.fine_tune("base", [SENTENCE], [TEXT], loss=loss, **training)
    assert losses("own") == pytest.approx([7])


class WholeSource(Schedule):
    def reads(self, pair, random):
        return [len(pair.words)] * len(pair.chunks)


class Scheduled(Method):
    name = "scheduled"
    cache = "recompute"

    def reads(self, pair, schedule, random):
        return schedule.reads(pair, random)


def test_a_method_and_a_schedule(simulmask):
    own = "method=custom", f"method._target_={__name__}.Scheduled"
    own += "schedule=custom", f"schedule._target_={__name__}.WholeSource"
    assert simulmask("train", *TRAINING, *own, "output_dir=own").status == 0
    assert simulmask("train", *TRAINING, "method=offline", "output_dir=stock").status == 0
    assert losses("own")[0] == losses("stock")[0]
    assert read("own/simulmask.json")["method"] == "scheduled"


def test_export_and_trace(simulmask):
    assert simulmask("export", "model.name=v2/lora", "output_dir=whole").status == 0
    assert simulmask("eval", "model.name=whole", *DATA, *BARE, "output_dir=run").status == 0
    assert outputs("run") == expected("v2/lora")
    assert "WRITE" in simulmask("trace", "run=v2/finished", "sentence=1").out


def test_translate_verify_and_a_sweep(simulmask):
    settings = *BASE, *BARE, "cache=keep"
    lines = [text for text, _ in expected("finished")]
    done = simulmask("translate", *settings, "policy.k=2", stdin=Path("test.en").read_bytes())
    assert done.out.splitlines() == lines
    for again in ([], ["overwrite=true"]):
        files = "data.source=test.en", "output=out.fr"
        assert simulmask("translate", *settings, "policy.k=2", *files, *again).status == 0
        assert Path("out.fr").read_text().splitlines() == lines
        assert simulmask("verify", *BASE, *DATA, "data.limit=1", "picture=mask.png").status == 0
    sweep = "-m", "policy.k=2,3", "output_dir=s", "model.name=full", *DATA, "data.limit=1"
    assert simulmask("eval", *sweep).status == 0
    assert Path("s/model.name=full,policy.k=3/scores.json").exists()
