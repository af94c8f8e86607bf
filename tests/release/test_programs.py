"""Programs and subclasses, written as the release's manual has them."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from simulmask import (
    Action,
    Adaptive,
    Beam,
    Finished,
    InputError,
    Logits,
    ModelCard,
    Policy,
    Read,
    Setup,
    Talk,
    Translator,
    WaitK,
    Written,
    pack_weights,
)
from simulmask.decoding.branch import Choice
from simulmask.decoding.round import Shape
from simulmask.decoding.search import Forced, OnePath, Search
from simulmask.models.family import Cache
from simulmask.text.segmenter import Cutter, End, Segmenter
from simulmask.training.methods import Method
from simulmask.training.schedules import Schedule
from tests.release.stored import BASE, DATA, DECODING, TRAINING, expected, outputs

pytestmark = [
    pytest.mark.usefixtures("stored"),
    pytest.mark.filterwarnings("ignore:the translation was cut off"),
]
SENTENCE = "The cat sleeps on the bed."
TEXT, DELAYS = expected("outputs")["finished"][0]


def load(**options):
    usual = {"target_lang": "fr", "cache": "keep", "policy": WaitK(2), "max_target_tokens": 12}
    return Translator.from_pretrained("base", dtype="float32", device="cpu", **usual | options)


def translate(translator):
    (result,) = translator.translate([SENTENCE])
    return result.text, result.delays


def test_the_batch_calls_and_stream():
    translator = load()
    (result,) = translator.translate([SENTENCE])
    assert (result.text, result.delays) == (TEXT, DELAYS)
    assert list(translator.translations([SENTENCE], keep_going=True)) == [result]
    assert list(translator.completions([(7, SENTENCE)])) == [(7, result)]
    assert list(translator.stream(SENTENCE.split())) == result.chunks
    assert len(result.timing.writes) == len(DELAYS)
    translator.restart(2)
    assert translator.has_room
    assert translate(translator) == (TEXT, DELAYS)
    with pytest.raises(InputError):
        translator.translate(["word " * 5000])
    assert issubclass(InputError, ValueError)


def test_live_sentences():
    translator = load(policy=WaitK(5))
    live, dropped = translator.open(policy=WaitK(2)), translator.open()
    assert not translator.step()
    live.source.feed(SENTENCE[:10])
    assert translator.step()
    while translator.step():
        pass
    assert ([chunk.delay for chunk in live.chunks], live.is_finished) == ([2], False)
    dropped.cancel()
    live.source.feed(SENTENCE[10:])
    live.source.close()
    while translator.step():
        pass
    assert (live.is_finished, live.error, dropped.is_finished) == (True, None, True)
    assert "".join(chunk.text for chunk in live.chunks) == live.result().text == TEXT


def test_a_model_that_is_already_loaded():
    model = AutoModelForCausalLM.from_pretrained("base")
    card = ModelCard.of(model, AutoTokenizer.from_pretrained("base"))
    pack_weights(model)
    setup = Setup.resolve(card, target_lang="fr", cache="keep")
    translator = Translator(model, setup, max_target_tokens=12)
    translator.policy = WaitK(2)
    assert translate(translator) == (TEXT, DELAYS)
    assert (translator.model, translator.setup) == (model, setup)
    assert (setup.request.target.code, setup.request.cache) == ("fr", "keep")


def test_a_talk_by_hand_and_followed():
    translator = load()
    talk, events = Talk(translator), []
    talk.feed(SENTENCE)
    talk.end_sentence()
    while not talk.is_idle:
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

    def select(self, progress, drafts):
        chunk = drafts[0][0]
        assert 0 < chunk.probability <= 1
        assert 0 <= chunk.attended_word < progress.words_read
        return drafts[0][:1]

    def attention_layer(self, layers):
        return layers - 1


class Trusting(Adaptive):
    def trusted(self, progress, drafts):
        return drafts[0]


@pytest.mark.parametrize("policy", [Counting(2), Drafting(2), Trusting(min_lag=2)])
def test_policies(policy):
    assert translate(load(policy=policy)) == (TEXT, DELAYS)


class Best(OnePath):
    def choose(self, scores, branches):
        for branch in branches:
            assert branch.words_read <= len(branch.source.words)
            assert len(branch.target_ids) == branch.tape.written
        return scores.argmax(-1).tolist()


class TwoBeams(Search):
    shape = Shape(beams=2, to_the_end=True)

    def prepare(self, logits):
        return logits.log_softmax(-1)

    def propose(self, scores, branches):
        best = scores.topk(4)
        rows = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        return [list(map(Choice, tokens, values)) for tokens, values in rows]


def test_searches_and_logits_processors():
    assert translate(load(search=Best())) == (TEXT, DELAYS)
    assert translate(load(search=TwoBeams())) == translate(load(search=Beam(2)))
    ids = AutoTokenizer.from_pretrained("base").encode(" il pleut")
    assert translate(load(search=Forced({SENTENCE: [*ids, 0]}))) == ("il pleut", [2, 3])

    def only_il(input_ids, scores):
        scores[:, ids[0]] += 100
        return scores

    assert set(translate(load(logits=Logits(processors=[only_il])))[0].split()) == {"il"}


class Pairwise(Cutter):
    def __init__(self):
        self.count = 0

    def feed(self, text):
        items = []
        for word in text.split():
            self.count += 1
            items += [f" {word}", *[End()] * (self.count % 2 == 0)]
        return items

    def end(self):
        return [End()] * (self.count % 2)


@dataclass(frozen=True, kw_only=True)
class TwoWords(Segmenter):
    def cutter(self, language):
        assert language.code == "en"
        return Pairwise()


def test_a_segmenter(simulmask):
    events = Talk(load(), TwoWords(context=1)).follow(["a b c"])
    assert [event.source for event in events if isinstance(event, Finished)] == ["a b", "c"]
    own = "segment=lines", f"segment._target_={__name__}.TwoWords", "output_dir=run"
    assert simulmask("eval", *BASE, *DATA, *DECODING, *own).status == 0
    assert outputs("run")[0][1][0] == 2


class WholeSource(Schedule):
    def reads(self, pair, random):
        return [len(pair.words)] * len(pair.chunks)


class Scheduled(Method):
    name = "scheduled"
    cache = Cache.RECOMPUTE

    def reads(self, pair, schedule, random):
        return schedule.reads(pair, random)


def test_a_method_and_a_schedule(simulmask):
    own = f"method._target_={__name__}.Scheduled", f"schedule._target_={__name__}.WholeSource"
    assert simulmask("train", *TRAINING, *own, "~schedule.k", "output_dir=own").status == 0
    assert simulmask("train", *TRAINING, "method=offline", "output_dir=stock").status == 0
    own, stock = (json.loads(Path(one, "training.json").read_text()) for one in ("own", "stock"))
    assert own["history"][0]["loss"] == stock["history"][0]["loss"]
    assert json.loads(Path("own/simulmask.json").read_text())["method"] == "scheduled"


def test_translate_verify_and_a_sweep(simulmask):
    settings = *BASE, *DECODING, "cache=keep"
    lines = [text for text, _ in expected("outputs")["finished"]]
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
