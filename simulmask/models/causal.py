"""Decoder-only models, and packed passes through them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.packing import Packing, Span, Tile
from simulmask.attention.positions import is_target_side, positions_named, visible
from simulmask.attention.step import StepAttention, Store
from simulmask.attention.tape import KeptTape, RecomputedTape, Tape, TurnTape
from simulmask.attention.tile import Rotation, TileAttention
from simulmask.errors import InputError
from simulmask.models.family import Cache, Family, Plan, Request
from simulmask.models.graphs import GraphCache, Recorder
from simulmask.models.runner import Runner, StepInput, StepOutput, Takeover
from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary

DEFAULT_OFFSET = 1024
MAX_SIDE_TOKENS = 4096  # a sentence's source, or its target, however long the model's context
MAX_SPAN_TOKENS = 256  # a longer backlog goes in parts: a mask is its length times the tape's
ROTARY_SCHEMES = ("group", "contiguous", "arrival")


@dataclass(frozen=True)
class Causal(Family):
    position_schemes: tuple[str, ...] = ROTARY_SCHEMES

    def schemes(self, config: PreTrainedConfig) -> tuple[str, ...]:
        return self.position_schemes

    def plan(self, config: PreTrainedConfig, vocabulary: Vocabulary, request: Request) -> Plan:
        text = request.prompt or request.wording.render(
            vocabulary, request.source, request.target, turns=request.turns
        )
        prompt = Prompt.from_text(text, vocabulary)
        if not prompt.separator:
            raise InputError("prompt.template needs text after {source}, such as '\\nFrench:'")

        context = self.context_length(config)
        split = context // 2
        if request.positions == "group":
            split = request.position_offset or min(DEFAULT_OFFSET, split)
        tape: type[Tape] = KeptTape if request.cache is Cache.KEEP else RecomputedTape
        source_room = split - len(prompt.prefix)
        if request.turns:
            tape = TurnTape
            source_room //= 1 + len(prompt.next_turn) + len(prompt.separator)  # a turn per token
        target_room = context - split - len(prompt.separator)
        if min(source_room, target_room) < 1:
            raise InputError(
                f"no room for a sentence: the prompt's {len(prompt.prefix)} tokens and the source "
                f"must fit below position {split}, and the target from there to {context}"
            )
        return Plan(
            prompt=prompt,
            prompt_text=text,
            positions=positions_named(request.positions, split),
            new_tape=partial(tape, prompt, vocabulary),
            max_source_tokens=min(source_room, MAX_SIDE_TOKENS),
            max_target_tokens=min(target_room, MAX_SIDE_TOKENS),
            source_sees_target=request.turns,
        )

    def runner(self, model: PreTrainedModel, plan: Plan, record: Recorder | None = None) -> Runner:
        return CausalRunner(self.packed(model, plan), record)

    def can_replay(self, config: PreTrainedConfig) -> bool:
        # GPT-2 looks for padding among the ids, and dynamic RoPE at the last position.
        rope = _rope(config)
        return bool(rope) and rope.get("rope_type") not in ("dynamic", "longrope")

    def packed(self, model: PreTrainedModel, plan: Plan) -> "PackedModel":
        return PackedModel(model, plan)

    def context_length(self, config: PreTrainedConfig) -> int:
        """Past it, dynamic RoPE kinds would rescale keys that are already cached."""
        rope = _rope(config)
        if rope.get("rope_type") == "longrope":
            return int(rope["original_max_position_embeddings"])
        return int(config.max_position_embeddings)


class PackedModel:
    """The one forward pass of both training and decoding. They differ only in where keys are."""

    def __init__(self, model: PreTrainedModel, plan: Plan) -> None:
        self.model, self.plan = model, plan
        self.takeover = Takeover(model)
        self.bias: Callable[[Tensor], Tensor] | None = None  # of distances

    def forward(
        self,
        packing: Packing,
        store: Store | None = None,
        hidden_layers: Collection[int] = (),
        attention_layers: Collection[int] = (),
        through: nn.Module | None = None,
    ) -> StepOutput:
        """`through` is a wrapper around the model to call in its place, such as DDP."""
        tiles = list(map(self._tile_attention, packing.tiles))
        attention = StepAttention(packing, tiles, store, attention_layers)
        ids = self.plan.positions.ids
        positions = packing.per_token(
            [ids(one.groups).gather(1, one.places) for one in packing.tiles]
        )
        with self.takeover():
            output = (through or self.model)(
                input_ids=packing.ids[None],
                position_ids=positions[None],
                logits_to_keep=packing.wanted,
                use_cache=False,
                output_hidden_states=bool(hidden_layers),
                **self._hand_over(attention),
            )
        hidden = {layer: output.hidden_states[layer][0, packing.wanted] for layer in hidden_layers}
        return StepOutput(output.logits[0], hidden, attention.weights)

    def _hand_over(self, attention: StepAttention) -> dict[str, StepAttention]:
        """Get it to the attention layers. Returns keyword arguments for the model."""
        return {"step_attention": attention}

    def _tile_attention(self, tile: Tile) -> TileAttention:
        positions, groups, places = self.plan.positions, tile.groups, tile.places
        steps = positions.rotation(groups, places)
        return TileAttention(
            tile,
            visible(groups, places, source_sees_target=self.plan.source_sees_target),
            partial(positions.distances, groups, places),
            self.bias,
            None if steps is None else Rotation(steps, ~is_target_side(groups), self._frequencies),
        )

    def _frequencies(self, layer: int) -> Tensor:
        rotary = self.model.base_model.get_submodule("rotary_emb")
        if hasattr(rotary, "inv_freq"):
            return rotary.get_buffer("inv_freq")
        return rotary.get_buffer(f"{self.model.config.layer_types[layer]}_inv_freq")  # Gemma 3


class CausalRunner(Runner):
    def __init__(self, packed: PackedModel, record: Recorder | None = None) -> None:
        super().__init__(packed.model)
        self._packed, self._device = packed, packed.model.device
        self._graphs = GraphCache(lambda one: self._forward(one).logits, record) if record else None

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
        graphs = None if asked.hidden_layers or asked.attention_layers else self._graphs
        packing = Packing.of(spans, self._device, wanted, bucketed=graphs is not None)
        if graphs:
            return StepOutput(graphs(packing)[: len(wanted)])
        return self._forward(packing, asked.hidden_layers, asked.attention_layers)

    def resize(self, blocks: int) -> None:
        """Recordings hold the tensors' addresses, which therefore shrink only to nothing."""
        if self._graphs:
            if 0 < blocks <= self.key_values.capacity:
                return
            self._graphs.forget()
        super().resize(blocks)

    def _forward(self, packing: Packing, *layers: Collection[int]) -> StepOutput:
        with self.mode():
            store = partial(self.key_values.store, packing.blocks)
            return self._packed.forward(packing, store, *layers)  # type: ignore[arg-type]


def _span(tape: Tape, start: int, end: int) -> Span:
    return Span(tape.ids[start:end], start, tape.blocks[:end], tape.groups[:end])


def _rope(config: PreTrainedConfig) -> dict[str, Any]:
    return getattr(config, "rope_parameters", None) or {}
