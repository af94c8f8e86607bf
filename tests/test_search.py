"""Beam search and sampling."""

from collections import Counter

import pytest
import torch

from simulmask import Beam, HoldN, Logits, Offline, Sample, WaitK, Wording
from simulmask.decoding import scheduler
from simulmask.decoding.choice import Choice
from simulmask.decoding.round import Shape
from simulmask.decoding.search import Search
from tests.support import oracles
from tests.support.models import ENCODER_DECODER, tiny
from tests.support.streaming import assert_same_scores, token_ids
from tests.support.tokenizers import ENGLISH

LLAMA = tiny("llama").wordy


@pytest.mark.parametrize("policy", [WaitK(2), HoldN(1), Offline()])
@pytest.mark.parametrize(("name", "cache"), [("llama", "keep"), ("t5", "recompute")])
def test_one_beam_is_greedy(name, policy, cache):
    def chunks(search):
        translator = tiny(name).wordy.translator(
            cache=cache, policy=policy, search=search, logits=Logits(repetition_penalty=1.5)
        )
        return [result.chunks for result in translator.translate(ENGLISH[:4])]

    assert chunks(Beam(1)) == chunks(Beam(1, look_ahead=2)) == chunks(None)


@pytest.mark.parametrize(
    ("name", "length_penalty"),
    [
        *((name, 1.0) for name in ("llama", "gemma2", "gpt2", "bloom", *ENCODER_DECODER)),
        ("llama", 0.0),
        ("llama", 2.0),
        ("t5", 0.6),
        ("m2m", -1.0),
    ],
)
def test_offline_beam_search_equals_generate(name, length_penalty):
    model = tiny(name).wordy
    search = Beam(3, length_penalty=length_penalty, num_hypotheses=3)
    translator = model.translator(
        cache="recompute", policy=Offline(), search=search, max_target_tokens=12
    )
    ours, results = token_ids(translator, ENGLISH[:3])
    for source, ids, result in zip(ENGLISH, ours, results, strict=False):
        expected, output = oracles.generate(
            model.stock,
            translator,
            source,
            num_beams=3,
            num_return_sequences=3,
            length_penalty=length_penalty,
        )
        assert ids == expected[0]
        texts = [translator.setup.vocabulary.decode(one).lstrip() for one in expected]
        assert [one.text for one in result.hypotheses] == texts
        scores = [one.score for one in result.hypotheses]
        assert scores == pytest.approx(output.sequences_scores.tolist(), rel=1e-4)


class Watched(Beam):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.rows = []

    def propose(self, scores, branches):
        for row, branch in zip(scores, branches, strict=True):
            self.rows.append((branch.words_read, branch.tape.fork(), row))
        return super().propose(scores, branches)


def test_every_fork_of_a_kept_cache_equals_a_masked_pass():
    search = Watched(3, look_ahead=1)
    translator = LLAMA.translator(policy=WaitK(2), search=search, max_target_tokens=14)
    (result,) = translator.translate(ENGLISH[:1])
    assert result.reencoded_tokens < 3 * result.source_length  # forks copy, and encode nothing
    assert len(search.rows) > 40
    for _, tape, row in search.rows:
        is_target = torch.tensor(tape.groups) >= 2
        offset = translator.setup.layout.positions.offset
        positions = torch.where(is_target, offset + is_target.cumsum(0), (~is_target).cumsum(0)) - 1
        mask = oracles.stock_masks(LLAMA.stock.config, (is_target[:, None] | ~is_target).tril())
        output = LLAMA.stock(torch.tensor([tape.ids]), mask, positions[None])
        assert_same_scores(row, output.logits[0, -1].log_softmax(-1), translator.setup.vocabulary)


def test_forks_survive_a_step_that_leaves_them_out(monkeypatch):
    options = {"policy": WaitK(2), "search": Beam(3, look_ahead=1), "cache": "recompute"}
    expected = LLAMA.translator(**options).translate(ENGLISH[:4])
    monkeypatch.setattr(scheduler, "MAX_STEP_TOKENS", 20)
    assert LLAMA.translator(**options).translate(ENGLISH[:4]) == expected


class Tree(Search):
    """A language model by table: the text so far -> the probability of each next piece."""

    def __init__(self, table, shape):
        self.table, self.shape = table, shape

    def propose(self, scores, branches):
        vocabulary = branches[0].chunker.criteria.vocabulary
        rows = (self.table.get(vocabulary.decode(one.target_ids), {"</s>": 1}) for one in branches)
        return [
            [
                Choice(vocabulary.token(piece), torch.tensor(p).log().item())
                for piece, p in row.items()
            ]
            for row in rows
        ]


GARDEN_PATH = {
    "": {" de": 0.6, " la": 0.4},
    " de": {" le": 0.9, "s": 0.1},
    " de le": {" a": 0.2, " de": 0.2},
    " la": {" le": 0.9, "s": 0.1},
    " la le": {" a": 1.0, " de": 0.01},
}


@pytest.mark.parametrize(
    ("table", "shape", "first"),
    [
        ({"": {" de": 0.6, " la": 0.4}, " de": {"s": 0.5, "r": 0.5}}, Shape(1), "des"),
        ({"": {" de": 0.6, " la": 0.4}, " de": {"s": 0.5, "r": 0.5}}, Shape(2, 0), "la"),
        (GARDEN_PATH, Shape(2, 0), "de"),
        (GARDEN_PATH, Shape(2, 0, look_ahead=1), "la"),
    ],
)
def test_beams_find_the_likelier_word_and_look_ahead_the_likelier_phrase(table, shape, first):
    (result,) = LLAMA.translator(search=Tree(table, shape), policy=WaitK(1)).translate(["a b c"])
    assert (result.chunks[0].text, result.chunks[0].delay) == (first, 1)
    assert all(chunk.delay > 1 for chunk in result.chunks[1:])


def test_samples_follow_the_models_distribution():
    logits = Logits(top_k=3, temperature=2)
    translator = LLAMA.translator(cache="recompute", logits=logits, max_target_tokens=1)
    counts = Counter()
    for seed in range(300):
        translator.settings = translator.settings.override(search=Sample(seed))
        counts.update(token_ids(translator, ["Thanks"])[0][0] or [LLAMA.tokenizer.eos_token_id])
    words = oracles.word_ids(translator, "Thanks")
    best = oracles.fresh_pass(LLAMA.stock, translator.setup.layout.prompt, words, []).topk(3)
    expected = dict(zip(best.indices.tolist(), (best.values / 2).softmax(0).tolist(), strict=True))
    assert {token: count / 300 for token, count in counts.items()} == pytest.approx(
        expected, abs=0.07
    )


def test_a_seed_fixes_the_samples_in_any_order():
    def texts(seed, sentences):
        return [one.text for one in LLAMA.translator(search=Sample(seed)).translate(sentences)]

    assert texts(1, ENGLISH[:4]) == texts(1, ENGLISH[3::-1])[::-1] != texts(2, ENGLISH[:4])


@pytest.mark.parametrize("beams", [1, 3])
def test_a_stop_token_ends_the_sentence_as_in_generate(beams):
    options = {"cache": "recompute", "policy": Offline(), "search": Beam(beams)}
    (plain,), _ = token_ids(LLAMA.translator(**options), ENGLISH[:1])
    translator = LLAMA.translator(stop_tokens=[plain[2]], **options)
    (stopped,), _ = token_ids(translator, ENGLISH[:1])
    assert [stopped] == oracles.generate(LLAMA.stock, translator, ENGLISH[0], num_beams=beams)[0]
    assert plain[2] not in stopped


@pytest.mark.parametrize("name", ["llama", "mistral"])
def test_add_bos(name):
    model = tiny(name)
    prefixes = [
        model.setup(prompt=Wording(add_bos=add)).layout.prompt.prefix for add in (True, False)
    ]
    assert [prefix.count(model.tokenizer.bos_token_id) for prefix in prefixes] == [1, 0]
    assert prefixes[0][0] == model.tokenizer.bos_token_id
