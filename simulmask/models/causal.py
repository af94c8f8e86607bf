"""Decoder-only models."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.positions import positions_named
from simulmask.attention.tape import KeptTape, RecomputedTape, Tape, TurnTape
from simulmask.errors import InputError
from simulmask.models.causal_runner import CausalRunner, PackedModel
from simulmask.models.family import Cache, Family, Plan, Request, Runner
from simulmask.models.replay import Recorder
from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary

DEFAULT_OFFSET = 1024
MAX_SIDE_TOKENS = 4096  # a sentence's source, or its target, however long the model's context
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

    def packed(self, model: PreTrainedModel, plan: Plan) -> PackedModel:
        self.take_over(model)
        return PackedModel(model, plan)

    def context_length(self, config: PreTrainedConfig) -> int:
        """Past it, dynamic RoPE kinds would rescale keys that are already cached."""
        rope = _rope(config)
        if rope.get("rope_type") == "longrope":
            return int(rope["original_max_position_embeddings"])
        return int(config.max_position_embeddings)


def _rope(config: PreTrainedConfig) -> dict[str, Any]:
    return getattr(config, "rope_parameters", None) or {}
