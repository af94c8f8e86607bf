"""The public API."""

import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel

from simulmask.decoding.context import NO_CONTEXT, Context
from simulmask.decoding.decoder import Decoder
from simulmask.decoding.logits.options import Logits
from simulmask.decoding.results import Chunk, Translation
from simulmask.decoding.search import Search
from simulmask.decoding.stream import Stream
from simulmask.models.hardware import choose_device
from simulmask.models.loading import ModelCard, load_weights
from simulmask.models.setup import Setup
from simulmask.policies import Policy, WaitK
from simulmask.text.prompt import Wording
from simulmask.text.source import Source
from simulmask.text.stop_criteria import DEFAULT_CHUNK_TOKENS

DEFAULT_BATCH_SIZE = 64


class Translator:
    """Translates sentences while they arrive. Use it from one thread at a time.

    It takes over `model`'s attention; keep a copy if you also want stock calls.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        setup: Setup,
        *,
        policy: Policy | None = None,
        search: Search | None = None,
        logits: Logits | None = None,
        stop_tokens: Sequence[int | str] = (),
        batch_size: int = DEFAULT_BATCH_SIZE,
        max_chunk_tokens: int = DEFAULT_CHUNK_TOKENS,
        max_target_tokens: int | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        self.model = model.eval()
        self.setup = setup
        self.policy = policy or WaitK()
        self.decoder = Decoder(
            setup, search, logits, stop_tokens, max_chunk_tokens, max_target_tokens, cuda_graphs
        )
        self.engine = self.decoder.engine(model, batch_size)

    @classmethod
    def from_pretrained(
        cls,
        name: str | Path,
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        prompt: Wording | None = None,
        cache: str = "auto",
        positions: str | None = None,
        position_offset: int | None = None,
        policy: Policy | None = None,
        search: Search | None = None,
        logits: Logits | None = None,
        stop_tokens: Sequence[int | str] = (),
        batch_size: int = DEFAULT_BATCH_SIZE,
        max_chunk_tokens: int = DEFAULT_CHUNK_TOKENS,
        max_target_tokens: int | None = None,
        cuda_graphs: bool = False,
        device: str | torch.device = "auto",
        dtype: str | torch.dtype = "auto",
        weights: str = "auto",
        trust_remote_code: bool = False,
        ignore_checkpoint: bool = False,
        override: Sequence[str] = (),
    ) -> "Translator":
        """Load a model by hub id or folder."""
        card = ModelCard.load(
            name,
            trust_remote_code=trust_remote_code,
            ignore_checkpoint=ignore_checkpoint,
            override=override,
        )
        setup = Setup.resolve(
            card,
            source_lang=source_lang,
            target_lang=target_lang,
            prompt=prompt,
            cache=cache,
            positions=positions,
            position_offset=position_offset,
        )
        decoding: dict[str, Any] = {
            "search": search,
            "logits": logits,
            "stop_tokens": stop_tokens,
            "max_chunk_tokens": max_chunk_tokens,
            "max_target_tokens": max_target_tokens,
            "cuda_graphs": cuda_graphs,
        }
        Decoder(setup, **decoding).check(policy or WaitK(), choose_device(device))
        model = load_weights(name, card, device=device, dtype=dtype, weights=weights)
        return cls(model, setup, policy=policy, batch_size=batch_size, **decoding)

    def stream(self, words: Iterable[str]) -> Iterator[Chunk]:
        """Translate one sentence, pulling from `words` only when the policy reads."""
        pieces = iter([words] if isinstance(words, str) else words)
        gap = self.setup.request.source.unit.gap
        stream = self.open()
        written = 0
        try:
            while True:
                needs_model = stream.advance()
                while written < len(stream.chunks):
                    yield stream.chunks[written]
                    written += 1
                if stream.is_finished:
                    break
                if needs_model:
                    self.step()
                elif (piece := next(pieces, None)) is None:
                    stream.source.close()
                else:
                    stream.source.feed(piece + gap)
        finally:
            stream.cancel()
        if stream.error:
            raise stream.error
        if stream.result().capped:
            warnings.warn("the translation was cut off by the cap on output length", stacklevel=2)

    def translate(self, sentences: Iterable[str]) -> list[Translation]:
        """Translate whole sentences in a batch, each as if its words came one by one."""
        listed = list(_several(sentences))
        order = longest_first(listed, range(len(listed)))
        done = dict(self.completions((index, listed[index]) for index in order))
        results = [done[index] for index in range(len(listed))]
        if error := next((one.error for one in results if one.error), None):
            raise error
        return results

    def translations(
        self, sentences: Iterable[str], *, keep_going: bool = False
    ) -> Iterator[Translation]:
        """As `translate`, but lazily: each result is yielded, in order, as soon as it can be.

        With `keep_going`, a sentence that fails has its `error` set, and nothing is raised.
        """
        early: dict[int, Translation] = {}
        due = 0
        with closing(self.completions(enumerate(_several(sentences)))) as completions:
            for index, result in completions:
                early[index] = result
                while due in early:
                    if (error := early[due].error) and not keep_going:
                        raise error
                    yield early.pop(due)
                    due += 1

    def completions(
        self, numbered: Iterable[tuple[int, str]]
    ) -> Generator[tuple[int, Translation], None, None]:
        """(index, sentence) in, (index, result) out, in the order in which they finish."""
        waiting = iter(numbered)
        live: dict[int, Stream] = {}
        try:
            while True:
                room = self.engine.scheduler.batch_size - len(live)
                for index, sentence in islice(waiting, room):
                    source = self.setup.whole_source(sentence, f"sentence {index + 1}")
                    live[index] = self.open(source)
                if not live:
                    return
                self.step()
                for index in [index for index, stream in live.items() if stream.is_finished]:
                    yield index, live.pop(index).result()
        finally:
            for stream in live.values():
                stream.cancel()

    def restart(self, batch_size: int) -> None:
        """Drop every open sentence and the cache, as after running out of memory."""
        del self.engine  # before the new one needs the room
        self.engine = self.decoder.engine(self.model, batch_size)

    def open(
        self,
        source: Source | None = None,
        *,
        policy: Policy | None = None,
        context: Context = NO_CONTEXT,
    ) -> Stream:
        """Start a live sentence. Feed its `source`, call `step`, and collect its `chunks`."""
        source = source or self.setup.new_source(context.source_tokens)
        stream = self.decoder.stream(source, policy or self.policy, context)
        self.engine.scheduler.add(stream)
        return stream

    def step(self) -> bool:
        """One model step for all open streams. False if every one waits for its source."""
        return self.engine.step()

    @property
    def has_room(self) -> bool:
        """True if another sentence would join the very next step."""
        return self.engine.scheduler.has_room


def longest_first(sentences: Sequence[str], indices: Iterable[int]) -> list[int]:
    """Streams of like length waste least in attention, and none is left to finish alone."""
    return sorted(indices, key=lambda index: -len(sentences[index]))


def _several(sentences: Iterable[str]) -> Iterable[str]:
    if isinstance(sentences, str):
        raise TypeError("pass a list of sentences, or use stream() for one")
    return sentences
