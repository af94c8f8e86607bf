"""Streams and the engine, driven by a back end that has no model."""

import pytest
import torch

from simulmask import AlignAtt, Chunk, Confidence, InputError, WaitK
from simulmask.decoding.backend import Backend
from simulmask.decoding.choice import Choice
from simulmask.decoding.engine import Engine
from simulmask.decoding.rules import RulesCache
from simulmask.decoding.settings import DEFAULTS
from simulmask.decoding.stream import Stream
from simulmask.models.capabilities import Capabilities
from tests.support.models import tiny


class Parrot(Backend):
    """Repeats the source that is on a branch's tape, and drafts each round to its end."""

    def __init__(self):
        super().__init__(Capabilities(frozenset(), "more than a parrot"), batch_size=2)

    def draft(self, waiting, live):
        for stream in waiting:
            while stream.running:
                stream.accept([[Choice(self.next_token(b.tape), 0.0)] for b in stream.running])
        return waiting

    def next_token(self, tape):
        source = [tape.ids[place] for place in tape.source_places]
        return [*source, min(tape.vocabulary.end_ids)][tape.written]


def open_stream(engine, text, policy, cache="recompute"):
    setup, settings = tiny("llama").setup(cache=cache), DEFAULTS.override(policy=policy)
    rules = RulesCache(setup, torch.device("cpu"))[settings]
    stream = Stream(0, settings, rules, engine.backend.capabilities, setup.whole_source(text, ""))
    engine.streams.append(stream)
    return stream


def test_a_back_end_without_a_model_drives_streams():
    engine = Engine(Parrot())
    streams = [open_stream(engine, "the house is small", WaitK(k)) for k in (2, 3)]
    while engine.step():
        pass
    words = ["the", " house", " is", " small"]
    for stream, delays in zip(streams, ([2, 3, 4, 4], [3, 4, 4, 4]), strict=True):
        assert (stream.is_finished, stream.error) == (True, None)
        assert stream.chunks == list(map(Chunk, words, delays))
        assert stream.result().timing.streams == 2


class Stateful(WaitK):
    def hidden_layer(self, layers):
        return layers


@pytest.mark.parametrize(
    ("policy", "cache", "job"),
    [
        (Confidence(), "recompute", "judging drafts"),
        (AlignAtt(), "recompute", "watches attention"),
        (Stateful(), "recompute", "watches hidden states"),
        (WaitK(), "keep", "keeping the cache"),
    ],
)
def test_what_a_back_end_does_not_state_is_refused_as_a_sentence_opens(policy, cache, job):
    with pytest.raises(InputError, match=f"{job} needs more than a parrot"):
        open_stream(Engine(Parrot()), "the house", policy, cache)
