"""The one decoding loop, and the one recovery from a step that fails."""

import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from time import perf_counter
from traceback import clear_frames

import numpy as np
import torch

from simulmask.attention.cache import CacheManager
from simulmask.attention.tape import Tape
from simulmask.decoding.branch import Choice, Prediction
from simulmask.decoding.scheduler import Scheduler
from simulmask.decoding.stream import Stream
from simulmask.models.runner import Runner, StepInput, StepOutput
from simulmask.policies.drafts import Distribution, Vector

_TRIES_ALONE = 3  # before a sentence for which there is no memory fails
_CALM_STEPS = 200  # without running out of memory, after which the batch doubles again


class Engine:
    """Schedules, runs and updates. What happens to a sentence comes out as its stream's events."""

    def __init__(self, runner: Runner, batch_size: int, max_cache_tokens: int | None) -> None:
        self.runner = runner
        self.cache = CacheManager(max_cache_tokens)
        self.scheduler = Scheduler(batch_size, self.cache)
        self.has_just_failed = False  # the latest attempt at a step did
        self._calm_steps = 0

    def step(self) -> bool:
        """False if no stream had work for the model."""
        scheduler = self.scheduler
        if streams := scheduler.schedule():
            started = perf_counter()
            self._attempt(streams)
            if not self.has_just_failed:
                scheduler.charge(perf_counter() - started)
            scheduler.advance()
        if not any(stream.running for stream in scheduler.streams):  # no step may follow for long
            self.cache.recount(scheduler.tapes)
            if self.cache.capacity < self.runner.key_values.capacity:
                self.runner.resize(self.cache.capacity)
        return bool(streams)

    def compute(self, asked: StepInput) -> StepOutput:
        return self.runner.compute(self.cache, asked)

    def _attempt(self, streams: Sequence[Stream]) -> None:
        """A failure leaves every tape as it was, so the streams can simply be tried again."""
        try:
            tapes, proposals = self._propose(streams)
        except Exception as error:  # the model's, or that of a user's search or control
            clear_frames(error.__traceback__)  # or they would hold on to the step's tensors
            self.has_just_failed = True
            self.cache.recount(self.scheduler.tapes)
            self._recover(streams, error)
            return
        self.has_just_failed = False
        for tape in tapes:
            tape.mark_cached()
        for stream, choices in proposals:
            stream.accept(choices)
        self._calm_steps += 1
        if self._calm_steps % _CALM_STEPS == 0:
            self.scheduler.limit = min(2 * self.scheduler.limit, self.scheduler.batch_size)

    def _recover(self, streams: Sequence[Stream], error: Exception) -> None:
        if not _is_out_of_memory(error):
            if len(streams) == 1:
                streams[0].fail(error)
            else:  # find the culprits
                self._attempt(streams[: len(streams) // 2])
                self._attempt(streams[len(streams) // 2 :])
            return
        self._calm_steps = 0
        if len(streams) > 1:
            self.scheduler.limit = len(streams) // 2
            warnings.warn(f"out of memory: batch_size is now {len(streams) // 2}", stacklevel=1)
            return
        streams[0].shortages += 1
        if streams[0].shortages == _TRIES_ALONE:
            streams[0].fail(error)
        for tape in self.scheduler.tapes:  # so that the tensors can shrink
            tape.evict()
        self.cache.recount(self.scheduler.tapes, spare_prefixes=0)

    def _propose(
        self, streams: Sequence[Stream]
    ) -> tuple[list[Tape], list[tuple[Stream, list[list[Choice]]]]]:
        """One model step for all; then controls and search, once for each kind of settings."""
        kinds = defaultdict(list)
        for stream in streams:
            kinds[id(stream.rules.pipeline), id(stream.search)].append(stream)
        tapes: list[Tape] = []
        rows = []
        for alike in kinds.values():
            # Every branch's own tape, then any that guidance adds.
            columns = zip(*(branch.tapes for one in alike for branch in one.running), strict=True)
            start = len(tapes)
            tapes += (tape for column in columns for tape in column)
            rows.append(slice(start, len(tapes)))
        attention, hidden = (
            {layer for layer in layers if layer is not None}
            for layers in zip(*(one.watch for one in streams), strict=True)
        )
        output = self.compute(StepInput(tapes, None, hidden, attention))
        proposals = []
        for alike, own in zip(kinds.values(), rows, strict=True):
            choices = iter(_choices(alike, output, own))
            proposals += [(one, list(islice(choices, len(one.running)))) for one in alike]
        return tapes, proposals


def _choices(alike: Sequence[Stream], output: StepOutput, rows: slice) -> list[list[Choice]]:
    """Each running branch's candidates, with what its policy may want to know of them."""
    search, pipeline = alike[0].search, alike[0].rules.pipeline
    owners, branches = zip(*((one, branch) for one in alike for branch in one.running), strict=True)
    logits = output.logits[rows].to(pipeline.device, torch.float32)
    own = pipeline.untouched(logits, branches) if any(one.judges for one in alike) else None
    choices = search.propose(pipeline(search.prepare(logits), branches), branches)
    if len(choices) != len(branches):
        raise ValueError(f"{type(search).__name__}.propose must give a list for each branch")
    if own is None:
        return choices
    places = [(row, choice.token) for row, some in enumerate(choices) for choice in some]
    chances = iter(own[tuple(torch.tensor(places, dtype=torch.long).view(-1, 2).T)].tolist())
    attention, hidden = (
        {layer: every[rows].float().cpu().numpy() for layer, every in states.items()}
        for states in (output.attention, output.hidden)
    )
    for row, (stream, branch) in enumerate(zip(owners, branches, strict=True)):
        watch, word, weights = stream.watch, None, None
        if watch.attention is not None:
            word, weights = _over_words(attention[watch.attention][row], branch.tape)
        prediction = Prediction(
            # A copy, or one draft would keep a whole step's logits alive.
            Distribution(own[row].clone(), branch.chunker.criteria.vocabulary.decode),
            weights,
            None if watch.hidden is None else hidden[watch.hidden][row].copy(),
        )
        choices[row] = [
            Choice(one.token, one.score, word, next(chances), prediction) for one in choices[row]
        ]
    return choices


def _over_words(weights: Vector, tape: Tape) -> tuple[int, Vector]:
    """The word with the most attended token, and each word's weight.

    The prompt, which draws the most, is left out.
    """
    source = weights[list(tape.source_places)]
    word = bisect_right(tape.word_ends, source.argmax()) if len(source) else 0
    sums = np.concatenate([[0], source.cumsum()])[[0, *tape.word_ends]]
    return max(word - tape.context_words, 0), np.diff(sums)[tape.context_words :].astype(np.float32)


def _is_out_of_memory(error: Exception) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    kinds = torch.OutOfMemoryError, MemoryError
    return isinstance(error, kinds) or "can't allocate memory" in str(error)
