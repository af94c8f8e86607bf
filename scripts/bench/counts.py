"""What decides a GPU's speed and can be counted on any device: replays, padding and copies."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from simulmask import Translator
from simulmask.attention.packing import Packing
from simulmask.decoding.local import LocalBackend
from simulmask.models.graphs import Recorder, Replay, crosses_to_host


def record_with(translator: Translator, record: Recorder | None) -> None:
    """Give it a new back end, with no recording and nothing cached."""
    setup, old = translator.setup, translator.engine.backend
    runner = setup.family.runner(translator.model, setup.layout, record)
    translator.engine.backend = LocalBackend(runner, old.capabilities, old.batch_size)


def record_nothing(step: Replay, example: Tensor) -> Replay:
    """A `Recorder` for forced targets, whose replay only gives zeros."""
    logits = torch.zeros_like(step(example))
    return lambda _: logits


def count_replays(translator: Translator, sources: list[str]) -> dict[str, float]:
    """A step is a call of the runner's `step`. It only replays if it never calls the model."""
    runner, pack, counts = translator.engine.backend.runner, Packing.of, Counter[str]()
    step = runner.step

    def counted_step(asked: Any) -> Any:
        calls, output = counts["calls"], step(asked)
        counts.update(steps=1, replays=calls == counts["calls"])
        return output

    def counted_packing(spans: Any, *others: Any) -> Packing:
        packing = pack(spans, *others)
        counts.update(
            tokens=sum(len(span.ids) for span in spans),
            keys=sum(len(span.blocks) for span in spans),
            padded_tokens=packing.sizes.tokens,
            padded_keys=sum(lines * keys for lines, _, keys in packing.sizes.tiles),
        )
        return packing

    with (
        translator.model.register_forward_pre_hook(lambda *_: counts.update(calls=1)),
        patch.object(runner, "step", counted_step),
        patch.object(Packing, "of", counted_packing),
    ):
        translator.translate(sources)
    return {
        "steps": counts["steps"],
        "only replay": counts["replays"] / counts["steps"],
        "tokens computed per token": counts["padded_tokens"] / counts["tokens"],
        "keys copied per key": counts["padded_keys"] / counts["keys"],
    }


def most_copies(translator: Translator, sources: list[str]) -> int:
    """In any step, from the policy to the search, while a batch fills and its first stream runs.

    The streams open at different times, so that their targets differ in length.
    """
    translator.engine.guesser.budget = 0  # or one step would choose several times
    translator.translate(sources[:1])  # tables reach the device once
    batch = islice(cycle(sources), translator.engine.backend.batch_size)
    most, streams = 0, []
    while not (streams and streams[0].is_finished):
        for source in islice(batch, 16):
            streams.append(translator.open(translator.setup.whole_source(source, "")))
        with copies() as seen:
            translator.step()
        most = max(most, len(seen))
    assert len(streams) == translator.engine.backend.batch_size, "the first stream was too short"
    for stream in streams:
        if stream.error:
            raise stream.error
    return most


@contextmanager
def copies() -> Iterator[list[str]]:
    """Lists each tensor that is made of the host's data, and each that the host reads.

    It takes every tensor to be a GPU's, so it needs none. A list as an index counts, and so does
    an operation whose result's size depends on values.
    """
    seen: list[str] = []

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if crosses_to_host(func, args):
                seen.append(str(func))
            return func(*args, **kwargs or {})

    class Exports(TorchFunctionMode):  # on a CPU, these reach no operator
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func in (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__):
                seen.append(func.__name__)
            return func(*args, **kwargs or {})

    with Operators(), Exports():
        yield seen
