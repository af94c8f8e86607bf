"""Replays and blocking copies, which decide a GPU's speed, counted on a CPU."""

import random
from contextlib import nullcontext, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock
from weakref import WeakSet

import numpy as np
import pytest
import torch

from simulmask import Beam, HoldN, Logits, Sample, WaitK
from simulmask.attention.packing import Span
from simulmask.config.logits import ORDER
from simulmask.decoding.branch import LastWord
from simulmask.decoding.choice import Choice
from simulmask.decoding.search import Forced, Greedy
from simulmask.models import graphs
from tests.support.models import tiny
from tests.support.streaming import target_ids
from tests.support.tokenizers import ENGLISH, FRENCH

MODEL = tiny("llama", layers=1)


@pytest.fixture
def counts(monkeypatch):
    monkeypatch.setenv("SIMULMASK_NATIVE", "0")  # as on a GPU
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    return import_module("bench.counts")


class Unscored(Forced):
    def propose(self, scores, branches):
        return [[Choice(token, 0.0)] for token in self.choose(scores, branches)]


@cache
def corpus(count):
    """Sentences of 3 to 40 words, most of them short."""
    chance, targets = random.Random(0), {}
    english, french = (" ".join(side).replace(".", "").split() for side in (ENGLISH, FRENCH))
    while len(targets) < count:
        length = min(3 + int(chance.expovariate(1 / 8)), 40)
        source, target = (" ".join(chance.choices(side, k=length)) for side in (english, french))
        targets[source] = target_ids(MODEL, target)
    return targets


@pytest.mark.parametrize("mode", ["keep", "recompute"])
@pytest.mark.parametrize(("streams", "sentences"), [(1, 8), (64, 384), (512, 2560)])
def test_nearly_every_step_only_replays(counts, streams, sentences, mode):
    """Over a whole run from a cold start: the prompt's step, growth and the last streams count."""
    options = {"cache": mode, "weights": "stock", "max_target_tokens": None, "policy": WaitK(3)}
    translator = MODEL.translator(search=Unscored(corpus(sentences)), batch_size=streams, **options)
    counts.record_with(translator, counts.record_nothing)
    counted = counts.count_replays(translator, list(corpus(sentences)))
    assert 0.95 <= counted["only replay"] < 1
    if streams > 1:  # one stream is padded to the least sizes
        assert counted["tokens computed per token"] < 3
        assert counted["keys copied per key"] < 8


def test_the_counter_sees_each_kind_of_copy(counts):
    scores, rows = torch.rand(3, 4), torch.arange(2)
    for copying in [
        lambda: torch.tensor([1, 2]),
        lambda: torch.from_numpy(np.zeros(2)),
        lambda: scores[[0, 2]],
        lambda: scores[scores > 0.5],
        lambda: scores.nonzero(),
        lambda: scores.tolist(),
        lambda: scores.numpy(),
        lambda: scores.max().item(),
        lambda: bool(scores.max() > 0),
    ]:
        for mode in (torch.no_grad, torch.inference_mode):
            with mode(), counts.copies() as seen:
                scores[rows].softmax(-1)
                copying()
            assert len(seen) == 1


SETTINGS = {
    "guidance_scale": 2,
    "bias": [{"text": "de la", "logit": 1}],
    "glossary": "terms.tsv",
    "repetition_penalty": 1.3,
    "no_repeat_ngram_size": 1,
    "bad_words": ["le de"],
    "no_newline_after_colon": True,
    "min_length": 4,
    "min_new_tokens": 4,
    "forced_bos": "de",
    "forced_tokens": [[1, " la"], [3, " le"]],
    "forced_eos": True,
    "suppress_tokens": [" de"],
    "begin_suppress_tokens": [" de"],
    "processors": [lambda ids, scores: scores + ids.sum(1, keepdim=True)],
    "temperature": 0.7,
    "top_k": 20,
    "top_p": 0.9,
}
CASES = {
    **{name: {"logits": Logits(**{name: SETTINGS[name]})} for name in ("guidance_scale", *ORDER)},
    "greedy": {"search": Greedy()},
    "beam": {"search": Beam(2)},
    "speculative": {"search": Beam(2, look_ahead=2)},
    "sample": {"search": Sample(), "logits": Logits(repetition_penalty=1.3, top_p=0.9)},
    "judged drafts": {"policy": HoldN(1)},
}


@pytest.mark.parametrize("case", CASES)
def test_a_step_of_64_streams_copies_no_more_than_one_of_one(counts, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("terms.tsv").write_text("the\tle de\n")
    options = {"weights": "stock", "max_target_tokens": 6, **CASES[case]}
    sources = [f"the {source}" for source in ENGLISH]
    one, many = (
        counts.most_copies(MODEL.translator(batch_size=streams, **options), sources)
        for streams in (1, 64)
    )
    assert many == one <= 12


def test_ended_words_and_refused_chunks_are_ruled_on_together(counts):
    pipeline = MODEL.translator().rules().pipeline
    scores = torch.zeros(64, MODEL.stock.config.vocab_size)
    inside_a_word = MODEL.setup().vocabulary.token("de")
    scores[::2, inside_a_word] = 1
    seen = {}
    for rows in (1, 1, 64):
        branches = [Mock(last_word=LastWord.ENDED, refused=(row,)) for row in range(rows)]
        with counts.copies() as seen[rows]:
            ruled = pipeline(scores[:rows], branches)
    assert seen[64] == seen[1]
    assert [branch.count_kept_word.called for branch in branches] == [True, False] * 32
    assert ruled.diagonal().isneginf().all()


def spans(count, tokens=1):
    return [Span([1] * tokens, 0, np.arange(tokens), [1] * tokens)] * count


def test_small_steps_do_not_stay_in_a_large_recording():
    replayed = []

    def record(step, example):
        return lambda indices: replayed.append(len(indices)) or step(indices)

    cache = graphs.GraphCache(lambda packing: packing.wanted, record, torch.device("cpu"))
    for count in (1, 512, *[1] * 40):
        cache(spans(count, 4), [(0, 0)])
    assert replayed[1] == replayed[0] > 100 * replayed[-1]


@pytest.mark.parametrize("cause", ["too many", "a resize", "a failure"])
def test_no_graph_is_replayed_after_another_was_destroyed(monkeypatch, cause):
    """With a stand-in for torch's graphs, so only their lifetimes are tested."""
    alive = WeakSet()

    class Graph:
        is_void = False

        def __init__(self):
            alive.add(self)

        def pool(self):
            return 0

        def replay(self):
            assert not self.is_void

        def __del__(self):
            for other in alive:
                other.is_void = True

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    for name in ("Stream", "device", "synchronize", "stream", "graph"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: nullcontext())
    monkeypatch.setattr(graphs, "MAX_RECORDINGS", 2 if cause == "too many" else 64)

    def forward(packing):
        if cause == "a failure" and 200 < packing.sizes.tokens < 600:
            raise torch.OutOfMemoryError
        return packing.wanted

    device = torch.device("cpu")
    cache = graphs.GraphCache(forward, graphs.CudaGraphs(device), device)
    for count in (1, 1, 64, 256, 1, 64, 1024, 1):
        if cause == "a resize" and count == 256:
            cache.forget()
        with suppress(torch.OutOfMemoryError):
            cache(spans(count), [(0, 0)])
    assert alive
