"""Each policy's rule by worked example, and what every policy promises on the engine."""

from itertools import product

import pytest
import torch

from simulmask import (
    Action,
    AlignAtt,
    Beam,
    Confidence,
    DraftChunk,
    HoldN,
    InputError,
    LocalAgreement,
    Logits,
    Policy,
    Progress,
    Ralcp,
    ReadWrite,
    Sample,
    WaitK,
)
from simulmask.text.chunker import Piece, split_chunks
from simulmask.training.pairs import Pair
from simulmask.training.schedules import reads_under
from tests.support import oracles
from tests.support.models import tiny
from tests.support.streaming import LogitRecorder, assert_same_logits, force, target_ids, token_ids
from tests.support.tokenizers import ENGLISH

SETTINGS = {
    "stride": {"policy": WaitK(2, stride=2, catch_up=0.3)},
    "read_write": {"policy": ReadWrite(2, 3), "search": Beam(3, look_ahead=1, commit=2)},
    "confidence": {"policy": Confidence(0.05, max_lag=4)},
    "hold_n": {"policy": HoldN(2, min_lag=0)},
    "agreement": {"policy": LocalAgreement(2, max_lag=4)},
    "ralcp": {"policy": Ralcp(0.6, max_lag=4), "search": Beam(3)},
    "align_att": {"policy": AlignAtt(1)},
    "beam": {"policy": WaitK(2), "search": Beam(3, num_hypotheses=2)},
    "sample": {"policy": HoldN(1), "search": Sample(1), "logits": Logits(top_p=0.9)},
    "guided": {"policy": HoldN(1), "search": Beam(2), "logits": Logits(guidance_scale=1.5)},
}
ENGINES = [("llama", "keep"), ("llama", "recompute"), ("marian", "keep"), ("t5", "recompute")]


def draft(text, **columns):
    rows = zip(text.split(), *columns.values(), strict=True)
    return tuple(DraftChunk(word, **dict(zip(columns, rest, strict=True))) for word, *rest in rows)


def selected(policy, read, written, *drafts):
    return " ".join(chunk.text for chunk in policy.select(Progress(read, written), drafts))


@pytest.mark.parametrize(
    ("policy", "reads"),
    [
        (WaitK(3, stride=2), [3, 3, 5, 5, 7, 7, 9, 9]),
        (WaitK(2, catch_up=0.25), [2, 3, 4, 5, 5, 6, 7, 8]),
        (WaitK(1, catch_up=-0.5), [1, 3, 4, 6, 7, 9, 10, 12]),
    ],
)
def test_wait_k(policy, reads):
    assert reads_under(policy, Pair(["w"] * 20, [Piece("", ())] * 8, 0)) == reads


def test_confidence_and_the_bounds_on_lag():
    unsure = draft("a b c d", probability=[0.9, 0.5, 0.4, 0.9])
    assert selected(Confidence(0.5), 6, 0, unsure) == "a b"
    assert selected(Confidence(0.5, min_lag=6), 6, 0, unsure) == "a"
    assert selected(Confidence(0.5, max_lag=4), 6, 0, unsure) == "a b c"
    assert Confidence(min_lag=3).decide(Progress(4, 2)) is Action.READ


def test_hold_n():
    assert selected(HoldN(2), 9, 0, draft("a b c d e")) == "a b c"
    assert selected(HoldN(2), 9, 0, draft("a")) == ""


def test_local_agreement_compares_successive_reads():
    policy = LocalAgreement(2, min_lag=-9)
    assert selected(policy, 1, 0, draft("a b")) == ""
    assert selected(policy, 2, 0, draft("a c d")) == "a"
    assert selected(policy, 2, 1, draft("c d")) == ""
    assert selected(policy, 3, 1, draft("c d e")) == "c d"
    assert selected(policy, 4, 3, draft("f e")) == ""


def test_ralcp_may_outvote_the_best_beam():
    beams = [draft(text) for text in ("x y z", "a b c", "a b d", "a b c", "a e c")]
    assert [selected(Ralcp(share), 9, 0, *beams) for share in (0.4, 0.6, 0.8, 1)] == [
        *("a b c", "a b", "a", "")
    ]


def test_align_att():
    attending = draft("a b c d", attended_word=[0, 3, 4, 1])
    assert [selected(AlignAtt(words), 5, 0, attending) for words in (1, 2, 5)] == ["a b", "a", ""]


@pytest.mark.parametrize(("name", "cache"), ENGINES)
@pytest.mark.parametrize("kind", [Confidence, HoldN, LocalAgreement, AlignAtt])
def test_equal_bounds_give_wait_k_however_much_is_rolled_back(kind, name, cache):
    def chunks(policy):
        translator = tiny(name).wordy.translator(cache=cache, policy=policy)
        return [result.chunks for result in translator.translate(ENGLISH[:3])]

    assert chunks(kind(min_lag=2, max_lag=2)) == chunks(WaitK(2))


@pytest.mark.parametrize(
    ("setting", "engine"),
    [
        *product(SETTINGS, [ENGINES[0], ENGINES[3]]),
        *product(["align_att", "ralcp", "guided"], ENGINES[1:3]),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:the translation was cut off")
def test_a_batch_equals_live_single_streams_which_cannot_peek(setting, engine):
    """A live stream has no unread source, and what it has yielded cannot be changed."""
    (name, cache), sentences = engine, [ENGLISH[0], "Thanks", "", ENGLISH[8]]
    translator = tiny(name).wordy.translator(cache=cache, batch_size=2, **SETTINGS[setting])
    results = translator.translate(sentences)
    for sentence, result in zip(sentences, results, strict=True):
        pulled, chunks = [], []
        for chunk in translator.stream(pulled.append(word) or word for word in sentence.split()):
            assert chunk.delay == len(pulled)
            chunks.append(chunk)
        assert chunks == result.chunks
    assert any(chunk.delay < one.source_length for one in results for chunk in one.chunks)


class Spy(Policy):
    """Wait-2 that looks further, and notes each draft in a list that its copies share."""

    def __init__(self, layer=None):
        self.layer = layer
        self.seen = []

    def __deepcopy__(self, memo):
        return self

    def decide(self, progress):
        return WaitK(2).decide(progress)

    def horizon(self, progress):
        return 3

    def select(self, progress, drafts):
        self.seen.append((progress, drafts[0]))
        return drafts[0][:1]

    def attention_layer(self, layers):
        return self.layer


@pytest.mark.parametrize("name", ["llama", "gemma2", "bloom", "t5", "marian"])
def test_a_draft_has_the_stock_models_probability_and_attention(name):
    model, source, text = tiny(name), ENGLISH[0], "La réunion, commence demain matin à huit heures"
    spy = Spy(layer=1)
    translator, recording, _ = force(model, [(source, text)], cache="recompute", policy=spy)
    prompt, target = translator.setup.layout.prompt, target_ids(model, text)
    pieces = split_chunks(target, translator.rules().criteria)
    rows = {(row.words_read, row.written): row.scores for row in recording.rows[source]}
    attended = set()
    for progress, chunks in spy.seen:
        words = oracles.word_ids(translator, source)[: progress.words_read]
        owners = [index for index, word in enumerate(words) for _ in word]
        for index, chunk in enumerate(chunks, start=progress.chunks_written):
            start = sum(len(piece.ids) for piece in pieces[:index])
            probability, latest = 1.0, 0
            for place in range(start, start + len(pieces[index].ids)):
                inputs = oracles.stock_inputs(model.stock, prompt, words, target[:place])
                output = model.stock(**inputs, output_attentions=True)
                ruled_out = rows[progress.words_read, place].isneginf()
                odds = output.logits[0, -1].masked_fill(ruled_out, -torch.inf).softmax(-1)
                probability *= odds[target[place]].item()
                weights = (output.get("cross_attentions") or output.attentions)[1][0, :, -1].mean(0)
                latest = max(latest, owners[weights[len(prompt.prefix) :][: len(owners)].argmax()])
            assert chunk.probability == pytest.approx(probability, rel=1e-2, abs=0)
            assert chunk.attended_word == latest
            attended.add(latest)
    assert len(attended) > 2


@pytest.mark.parametrize("name", ["llama", "gemma3", "marian"])
def test_rolled_back_drafts_leave_no_trace_in_a_kept_cache(name):
    model, recording = tiny(name).wordy, LogitRecorder()
    translator = model.translator(policy=HoldN(2), search=recording, logits=Logits(min_length=24))
    (target,), (result,) = token_ids(translator, ENGLISH[:1])
    rows = recording.kept(ENGLISH[0])
    assert result.backtracked_tokens > 10
    layout = translator.setup.layout
    words, seen = oracles.word_ids(translator, ENGLISH[0]), [row.words_read for row in rows]
    given = model.stock, layout.prompt, words, target, seen
    if name == "marian":
        expected = oracles.step_by_step(*given)
    else:
        expected = oracles.masked_pass(*given, layout.positions.offset)
    assert_same_logits(torch.stack([row.logits for row in rows]), expected)


class Inventive(Spy):
    def select(self, progress, drafts):
        return draft("invented") if progress.words_read == 3 else drafts[0][:1]


def test_a_policy_that_fails_stops_its_own_sentence_only():
    translator = tiny("llama").wordy.translator(policy=Inventive())
    long, short = translator.translations(["a b c d", "a b"], keep_going=True)
    assert (bool(long.error), short.error, bool(short.text)) == (True, None, True)
    for call in (translator.translate, lambda words: list(translator.stream(words))):
        with pytest.raises(InputError, match="start of one of the drafts"):
            call(["a b c d"])
