"""Decoder-only models, and packed passes through them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.cache import CacheManager
from simulmask.attention.packing import Packing, Span, Tile
from simulmask.attention.positions import is_target_side, positions_named, visible
from simulmask.attention.step import StepAttention, Store
from simulmask.attention.tape import KeptTape, RecomputedTape, Tape, TurnTape
from simulmask.attention.tile import LayerOptions, Rotation, TileAttention
from simulmask.errors import InputError
from simulmask.models.architecture import is_remote, text_config
from simulmask.models.family import Cache, Family, History, Layout, Task
from simulmask.models.graphs import GraphCache, Recorder
from simulmask.models.hardware import input_device
from simulmask.models.rotary import LoneToken, Ropes, find_ropes
from simulmask.models.runner import Runner, StepInput, StepOutput, Takeover
from simulmask.models.whole_step import LLAMA_LIKE, WholeStep
from simulmask.text.prompt import ABOUT, Prompt
from simulmask.text.vocabulary import Vocabulary

DEFAULT_OFFSET = 1024
_LEAST_OFFSET = 256  # for a prompt and a sentence
MAX_SIDE_TOKENS = 4096  # a sentence's source, or its target, however long the model's context
MAX_SPAN_TOKENS = 256  # a longer backlog goes in parts: a mask is its length times the tape's
ROTARY_SCHEMES = ("group", "contiguous", "arrival")
_RESERVED_BLOCKS = 128  # for each tape of a recorded step: about a sentence and its translation
_FURTHER_ON = 37  # a position at which every frequency shows


@dataclass(frozen=True)
class Causal(Family):
    ropes: Ropes = field(default_factory=dict)
    options: Mapping[int, LayerOptions] = field(default_factory=dict)  # of each layer's attention
    takes_whole_steps: bool = False

    def schemes(self, config: PreTrainedConfig) -> tuple[str, ...]:
        return ROTARY_SCHEMES

    def fitted(self, miniature: PreTrainedModel) -> Self:
        packed, seen = self.packed(miniature), {place: LoneToken() for place in (0, _FURTHER_ON)}
        for place, attention in seen.items():
            packed.call(torch.tensor([10]), torch.tensor([place]), torch.tensor([0]), attention)
        ropes = find_ropes(miniature, seen[0], seen[_FURTHER_ON], _FURTHER_ON)
        return replace(self, ropes=ropes, options=seen[0].options)

    def shortcut(self, config: PreTrainedConfig) -> Self | None:
        is_worth_a_try = config.model_type in LLAMA_LIKE and not is_remote(config)
        return replace(self, takes_whole_steps=True) if is_worth_a_try else None

    def layout(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Layout:
        text = (None if task.about else task.prompt) or task.wording.render(
            *(vocabulary, task.source, task.target),
            turns=task.turns,
            edition=task.edition,
            is_tuned=task.is_tuned,
            has_about=bool(task.about),
        )
        values = task.wording.values(task.fields) | {ABOUT: task.about}
        prompt = Prompt.from_text(text, vocabulary, values)
        if not prompt.separator:
            raise InputError("prompt.template needs text after {source}, such as '\\nFrench:'")
        if task.marks_end:  # no source holds a line break, but some tokenizers lack it
            breaks = vocabulary.encode("\n")
            has_break = vocabulary.decode(breaks) == "\n"
            prompt = replace(prompt, closing=breaks if has_break else (prompt.end_id(vocabulary),))

        context = self.context_length(config)
        split = context // 2
        if task.positions == "group":
            split = task.position_offset or min(self._offset(config, task.edition), split)
        tape: type[Tape] = KeptTape if task.cache is Cache.KEEP else RecomputedTape
        source_room = split - len(prompt.prefix)
        if task.turns:
            tape = TurnTape
            source_room //= TurnTape(prompt, vocabulary).source_cost
        source_room -= len(prompt.closing)
        target_room = context - split - len(prompt.separator)
        if min(source_room, target_room) < 1:
            raise InputError(
                f"no room for a sentence: the prompt's {len(prompt.prefix)} tokens and the source "
                f"must fit below position {split}, and the target from there to {context}"
                + ("; position_offset moves that border" if task.positions == "group" else "")
            )
        is_stock = tape is not KeptTape
        return Layout(
            prompt=prompt,
            prompt_text=text,
            positions=positions_named(task.positions, split),
            new_tape=partial(tape, prompt=prompt, vocabulary=vocabulary),
            max_source_tokens=min(source_room, MAX_SIDE_TOKENS),
            max_target_tokens=min(target_room, MAX_SIDE_TOKENS),
            source_sees_target=task.turns,
            history=History.TURNS if is_stock and task.history is History.KEPT else task.history,
        )

    def _offset(self, config: PreTrainedConfig, edition: int) -> int:
        """A layer with a window has never met a distance beyond it, so both sides share it."""
        slides = edition > 2 and any(layer.window for layer in self.options.values())
        half = (getattr(text_config(config), "sliding_window", None) or 0) // 2
        return half if slides and _LEAST_OFFSET <= half < DEFAULT_OFFSET else DEFAULT_OFFSET

    def runner(
        self, model: PreTrainedModel, layout: Layout, record: Recorder | None = None
    ) -> Runner:
        whole = WholeStep.of(model, self.ropes, self.options) if self.takes_whole_steps else None
        return CausalRunner(self.packed(model), layout, record, whole)

    def packed(self, model: PreTrainedModel) -> "PackedModel":
        return PackedModel(model, self.ropes)

    def context_length(self, config: PreTrainedConfig) -> int:
        """Past it, dynamic RoPE kinds would rescale keys that are already cached."""
        rope = getattr(text_config(config), "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            return int(rope["original_max_position_embeddings"])
        return super().context_length(config)


class PackedModel:
    """The one forward pass of both training and decoding. They differ only in where keys are."""

    def __init__(self, model: PreTrainedModel, ropes: Ropes) -> None:
        self.model, self.device = model, input_device(model)
        self.takeover = Takeover(model)
        self.bias: Callable[[Tensor], Tensor] | None = None  # of distances
        self._turns = {layer: partial(rope.turn, model) for layer, rope in ropes.items()}

    def forward(
        self,
        layout: Layout,
        packing: Packing,
        store: Store | None = None,
        hidden_layers: Collection[int] = (),
        attention_layers: Collection[int] = (),
        through: nn.Module | None = None,
    ) -> StepOutput:
        """`through` is a wrapper around the model to call in its place, such as DDP."""
        tiles = partial(self.tile_attention, layout)
        attention = StepAttention(packing, tiles, store, attention_layers)
        positions = _position_ids(layout, packing)
        output = self.call(
            packing.ids, positions, packing.wanted, attention, through, bool(hidden_layers)
        )
        wanted = packing.wanted.to(output.logits.device)
        hidden = {layer: output.hidden_states[layer][0, wanted] for layer in hidden_layers}
        return StepOutput(output.logits[0], hidden, attention.weights)

    def call(
        self,
        ids: Tensor,
        positions: Tensor,
        wanted: Tensor,
        attention: StepAttention | LoneToken,
        through: nn.Module | None = None,
        with_hidden_states: bool = False,
    ) -> Any:
        with self.takeover():
            return (through or self.model)(
                input_ids=ids[None],
                position_ids=positions[None],
                logits_to_keep=wanted,
                use_cache=False,
                output_hidden_states=with_hidden_states,
                **self._hand_over(attention),
            )

    def _hand_over(self, attention: StepAttention | LoneToken) -> dict[str, Any]:
        """Get it to the attention layers. Returns keyword arguments for the model."""
        return {"step_attention": attention}

    def tile_attention(self, layout: Layout, tile: Tile) -> TileAttention:
        positions, groups, places = layout.positions, tile.groups, tile.places
        steps = positions.rotation(groups, places)
        return TileAttention(
            tile,
            visible(groups, places, source_sees_target=layout.source_sees_target),
            partial(positions.distances, groups, places),
            self.bias,
            None if steps is None else Rotation(steps, ~is_target_side(groups), self._turns),
        )


class CausalRunner(Runner):
    def __init__(
        self, packed: PackedModel, layout: Layout, record: Recorder | None, whole: WholeStep | None
    ) -> None:
        super().__init__(packed.model)
        self.whole_step = whole
        self._packed, self._layout, self._device = packed, layout, packed.device
        self._graphs: GraphCache | None = None
        self._reserve, self._budget = 0, 0.0  # in blocks
        if record:
            self._graphs = GraphCache(lambda step: self._forward(step).logits, record, self._device)

    def compute(self, cache: CacheManager, asked: StepInput) -> StepOutput:
        self.encode_prefixes(cache, asked.tapes)  # first, or its lone tape would set the reserve
        self._reserve, self._budget = _RESERVED_BLOCKS * len(asked.tapes), cache.budget
        return super().compute(cache, asked)

    def step(self, asked: StepInput) -> StepOutput:
        tapes, wanted = asked.tapes, asked.wanted
        starts, needed = [tape.cached for tape in tapes], [len(tape.ids) - 1 for tape in tapes]
        for row in asked.rows or ():
            needed[row.tape] = min(needed[row.tape], row.place)
        while long := [n for n, start in enumerate(starts) if needed[n] - start >= MAX_SPAN_TOKENS]:
            parts = [_span(tapes[n], starts[n], starts[n] + MAX_SPAN_TOKENS) for n in long]
            self._forward(Packing.of(parts, self._device, [(0, parts[0].start)]))
            for number in long:
                starts[number] += MAX_SPAN_TOKENS
        spans = [
            _span(tape, start, len(tape.ids)) for tape, start in zip(tapes, starts, strict=True)
        ]
        if self._graphs and not (asked.hidden_layers or asked.attention_layers):
            with self.mode():  # a recording's buffers may be inference tensors
                return StepOutput(self._graphs(spans, wanted))
        packing = Packing.of(spans, self._device, wanted)
        return self._forward(packing, asked.hidden_layers, asked.attention_layers)

    def resize(self, blocks: int) -> None:
        """Recordings hold the tensors' addresses, so those grow ahead and shrink only to 0."""
        if self._graphs:
            if 0 < blocks <= self.key_values.capacity:
                return
            self._graphs.forget()
            ahead = max(2 * self.key_values.capacity, self._reserve) if blocks else 0
            blocks = max(blocks, int(min(ahead, self._budget)))
        super().resize(blocks)

    def _forward(
        self, packing: Packing, hidden: Collection[int] = (), attention: Collection[int] = ()
    ) -> StepOutput:
        packed, layout, whole = self._packed, self._layout, self.whole_step
        with self.mode():
            if whole and not attention and whole.takes(packing):
                tiles = [packed.tile_attention(layout, tile) for tile in packing.tiles]
                return whole(
                    packing, _position_ids(layout, packing), tiles, self.key_values, hidden
                )
            return packed.forward(layout, packing, self.key_values.store, hidden, attention)


def _position_ids(layout: Layout, packing: Packing) -> Tensor:
    return packing.per_token(
        [layout.positions.ids(tile.groups).gather(1, tile.places) for tile in packing.tiles]
    )


def _span(tape: Tape, start: int, end: int) -> Span:
    return Span(tape.ids[start:end], start, tape.blocks[:end], tape.groups[:end])
