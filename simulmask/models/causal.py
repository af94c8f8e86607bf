"""Decoder-only models."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.layout import CachedMemory, Layout
from simulmask.attention.packing import Packing, Run
from simulmask.attention.positions import ArrivalPositions, GroupPositions, Positions
from simulmask.attention.sight import Sight
from simulmask.attention.slot_cache import SlotCache, SlotTensor
from simulmask.attention.tape import Group, KeptTape, RecomputedTape, Tape
from simulmask.attention.visibility import visible
from simulmask.errors import InputError
from simulmask.models.family import Cache, Family, Plan, Request, Runner
from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary

DEFAULT_OFFSET = 1024
MAX_SIDE_TOKENS = 4096  # a sentence's source, or its target, however long the model's context


class Causal(Family):
    def plan(self, config: PreTrainedConfig, vocabulary: Vocabulary, request: Request) -> Plan:
        text = request.wording.render(vocabulary, request.source, request.target)
        prompt = Prompt.from_text(text, vocabulary)
        if not prompt.separator:
            raise InputError("prompt.template needs text after {source}, such as '\\nFrench:'")

        context = _context_length(config)
        positions: Positions
        tape: type[Tape]
        if request.cache is Cache.KEEP:
            split = request.position_offset or min(DEFAULT_OFFSET, context // 2)
            positions, tape = GroupPositions(split), KeptTape
        else:
            split = context // 2
            positions, tape = ArrivalPositions(), RecomputedTape
        source_room = min(split - len(prompt.prefix), MAX_SIDE_TOKENS)
        target_room = min(context - split - len(prompt.separator), MAX_SIDE_TOKENS)
        if min(source_room, target_room) < 1:
            raise InputError(
                f"no room for a sentence: the prompt's {len(prompt.prefix)} tokens and the source "
                f"must fit below position {split}, and the target from there to {context}"
            )
        return Plan(prompt, positions, partial(tape, prompt, vocabulary), source_room, target_room)

    def runner(self, model: PreTrainedModel, plan: Plan) -> Runner:
        self.take_over(model)
        return CausalRunner(model, plan)


def _context_length(config: PreTrainedConfig) -> int:
    """Past it, dynamic RoPE kinds would rescale keys that are already cached."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return int(config.max_position_embeddings)


class CausalRunner:
    def __init__(self, model: PreTrainedModel, plan: Plan) -> None:
        self.model = model
        self._positions = plan.positions
        prefix = plan.prompt.prefix
        self._cache = SlotCache(shared=len(prefix))
        self._groups = SlotTensor()  # [slots, capacity, 1]; zeros are PREFIX
        if prefix:
            self._forward([Run(0, 0, len(prefix))], prefix, [Group.PREFIX] * len(prefix))

    def step(self, tapes: Sequence[tuple[int, Tape]]) -> Tensor:
        return self._forward(
            [Run(slot, tape.cached, tape.backlog) for slot, tape in tapes],
            [token for _, tape in tapes for token in tape.ids[tape.cached :]],
            [group for _, tape in tapes for group in tape.groups[tape.cached :]],
        )

    @torch.inference_mode()
    def _forward(self, runs: list[Run], ids: Sequence[int], new_groups: list[Group]) -> Tensor:
        packing = Packing(runs, self.model.device)
        self._groups.write(packing, packing.tensor(new_groups)[:, None])
        groups = self._groups.data[:, : packing.end, 0]
        sights = []
        for tile in packing.tiles:
            seen = groups[tile.slots, : tile.end], tile.places
            sights.append(Sight(visible(*seen), partial(self._positions.distances, *seen)))
        output = self.model(
            input_ids=packing.tensor(ids)[None],
            position_ids=self._positions.ids(groups)[packing.slots, packing.places][None],
            logits_to_keep=packing.last_rows,
            use_cache=False,
            layout=Layout(packing, sights, CachedMemory(self._cache, packing)),
        )
        return output.logits[0]
