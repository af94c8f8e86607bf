"""The stock tier with the model's own cache.

A recurrent state cannot be cut back, so copies of it are kept where a tape may roll back to. Each
is filed under the block of its last token, and so is shared, evicted and freed as that block is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from simulmask.attention.tape import Indices, Tape
from simulmask.models.hardware import input_device
from simulmask.models.runner import Change, Runner, StepInput, StepOutput, Takeover, TokenPlace
from simulmask.models.states import State, has_keys, joined, parted

_CACHE_NAMES = "cache", "past_key_values", "cache_params", "state"
_WORTH_A_COPY = 4  # tokens since the last; a copy ends a pass, so fewer are rather fed again
_PASS_COST = 8  # roughly, in tokens of a wide pass
_START = State(None, 0)


class Stride(Enum):
    """How a model takes new tokens on top of a state, the fastest first."""

    WIDE = "any number at once"
    SCANNED = "any number, scanned in turn"  # Mamba's parallel scan forgets the state
    SINGLE = "one at a time"


class Resumption(NamedTuple):
    """How a model has shown that it goes on from its own cache."""

    stride: Stride
    batches: bool


@dataclass
class _Walk:
    """A tape's way through one step."""

    number: int
    tape: Tape
    state: State
    stops: list[int]  # the lengths at which its state is kept; the last is the tape's
    places: list[int]  # of its wanted rows

    @property
    def ahead(self) -> int:
        return self.stops[0] - self.state.length


class ResumingRunner(Runner):
    """Takes each tape on from the latest copy of the state that it shares."""

    def __init__(self, model: PreTrainedModel, resumption: Resumption) -> None:
        super().__init__(model)
        self._stride, self._batches = resumption
        self.takes_guesses = self._stride is not Stride.SINGLE
        self.states: dict[int, State] = {}  # by block
        self._takeover, self._device = Takeover(model, None), input_device(model)
        self._cache_name = ""  # as the model's first output has it
        # Without its GPU kernels, Mamba-2 pads every pass to a whole chunk, mostly of 256 tokens.
        self._chunk_sizes = [
            (mixer, size)
            for mixer in model.modules()
            if self._device.type == "cpu" and hasattr(mixer, "A_log")
            if (size := vars(mixer).get("chunk_size"))
        ]

    def step(self, asked: StepInput) -> StepOutput:
        for tape in asked.tapes:  # these blocks may have had other tokens
            for block in tape.blocks[tape.cached :].tolist():
                self.states.pop(block, None)
        wanted, layers = asked.wanted, list(asked.hidden_layers)
        walks = [
            self._plan(number, tape, [row.place for row in wanted if row.tape == number])
            for number, tape in enumerate(asked.tapes)
        ]
        repeated = [walk.tape.cached - walk.state.length for walk in walks]
        rows: dict[TokenPlace, Sequence[Tensor]] = {}
        with self.mode():
            while walks := [walk for walk in walks if walk.stops]:
                rows |= self._advance(*self._next_pass(walks), layers)
            logits, *hidden = map(torch.stack, zip(*(rows[row] for row in wanted), strict=True))
        for tape, count in zip(asked.tapes, repeated, strict=True):
            tape.work.repeat(count)
        return StepOutput(logits, dict(zip(layers, hidden, strict=True)))

    def retain(self, tapes: Sequence[Tape], prefixes: Iterable[Indices]) -> None:
        """At most four for a tape: it may also take back its last token."""
        kept = {int(blocks[-1]) for blocks in prefixes}
        for tape in tapes:
            lengths = self._saved_lengths(tape)
            for mark in (*_rollback_points(tape), tape.cached - 1, tape.cached):
                kept.update(tape.blocks[lengths[lengths <= mark][-1:] - 1].tolist())
        self.states = {block: state for block, state in self.states.items() if block in kept}

    def _saved_lengths(self, tape: Tape) -> Indices:
        return np.flatnonzero([block in self.states for block in tape.held.tolist()]) + 1

    def _plan(self, number: int, tape: Tape, places: list[int]) -> _Walk:
        saved, end = self._saved_lengths(tape), len(tape.ids)
        state = self.states[int(tape.blocks[saved[-1] - 1])] if len(saved) else _START
        if self._stride is Stride.SINGLE and (end - state.length - 1) * _PASS_COST > end:
            return _Walk(number, tape, _START, [end], places)
        stops = [state.length]
        # What follows the first wanted row is a guess.
        for mark in (*_rollback_points(tape), min(places, default=end) + 1):
            if stops[-1] + _WORTH_A_COPY <= mark < end:
                stops.append(mark)
        return _Walk(number, tape, state, [*stops[1:], end], places)

    def _next_pass(self, walks: list[_Walk]) -> tuple[list[_Walk], int]:
        """Who goes next, and by how many tokens. There is no padding: a state would take it in."""
        if fresh := [walk for walk in walks if walk.state is _START]:
            return fresh[:1], fresh[0].ahead
        walks = walks if self._batches else walks[:1]
        widths = {walk.ahead for walk in walks}
        width = 1 if self._stride is Stride.SINGLE else max(widths)
        if len(widths) > width.bit_length():  # then powers of two take fewer passes
            width = 1 << width.bit_length() - 1
        group = [walk for walk in walks if walk.ahead >= width]
        return sorted(group, key=lambda walk: -walk.state.length), width

    def _advance(
        self, walks: list[_Walk], width: int, layers: list[int]
    ) -> dict[TokenPlace, Sequence[Tensor]]:
        """One pass. Returns the logits and hidden states of the wanted rows in it."""
        starts = [walk.state.length for walk in walks]
        cells = {
            TokenPlace(walk.number, place): (line, place - walk.state.length)
            for line, walk in enumerate(walks)
            for place in walk.places
            if 0 <= place - walk.state.length < width
        }
        index = tuple(torch.tensor([*cells.values()], dtype=torch.long).reshape(-1, 2).T)
        output = self._forward(self._inputs(walks, width), width, index, bool(layers))
        self._cache_name = self._cache_name or next(filter(output.__contains__, _CACHE_NAMES))
        states = parted(output[self._cache_name], [start + width for start in starts])
        for walk, state in zip(walks, states, strict=True):
            walk.state = state
            if not walk.ahead:
                self.states[int(walk.tape.blocks[walk.stops.pop(0) - 1])] = state
        columns = output.logits[0], *(output.hidden_states[layer][index] for layer in layers)
        return dict(zip(cells, zip(*columns, strict=True), strict=True))

    def _inputs(self, walks: list[_Walk], width: int) -> dict[str, Any]:
        states = [walk.state for walk in walks]
        ids = [walk.tape.ids[walk.state.length :][:width] for walk in walks]
        inputs, longest = {"input_ids": torch.tensor(ids)}, states[0].length
        # Also without padding: some models, such as Bamba, count positions from 0 unless told.
        if self._batches and has_keys(states[0]):
            starts = torch.tensor([[state.length] for state in states])
            inputs["attention_mask"] = (torch.arange(longest + width) >= longest - starts).long()
            inputs["position_ids"] = starts + torch.arange(width)
        cache = {self._cache_name: joined(states)} if longest else {}
        return {name: tensor.to(self._device) for name, tensor in inputs.items()} | cache

    def _forward(self, inputs: dict[str, Any], width: int, index: Any, with_hidden: bool) -> Any:
        changes: list[Change] = [
            (mixer, "chunk_size", min(size, width)) for mixer, size in self._chunk_sizes
        ]
        if self._stride is Stride.SCANNED and self._cache_name in inputs:
            # The tokens whose states it is asked for are those that a model scans in turn.
            cache = inputs[self._cache_name]
            changes.append((cache, "get_recurrent_states_to_keep", lambda _: width))
        head = self.model.get_output_embeddings()
        with (
            self._takeover(*changes),
            head.register_forward_pre_hook(lambda _, given: given[0][index][None]),
        ):
            return self.model(**inputs, use_cache=True, output_hidden_states=with_hidden)


def _rollback_points(tape: Tape) -> tuple[int, int]:
    """Where its sentence begins, and where the next source word goes."""
    return tape.opening, max(tape.source_places, default=tape.opening - 1) + 1
