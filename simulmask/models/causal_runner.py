"""Packed passes through a decoder-only model."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from simulmask.attention.layout import CachedMemory, Layout, Memory, Probe
from simulmask.attention.packing import Packing, Run
from simulmask.attention.sight import Rotation, Sight
from simulmask.attention.slot_cache import SlotCache, SlotTensor
from simulmask.attention.tape import Group, Tape
from simulmask.attention.visibility import is_target_side, visible
from simulmask.models.family import Plan


class PackedModel:
    """The one forward pass of both training and decoding. They differ only in their `Memory`."""

    def __init__(self, model: PreTrainedModel, plan: Plan) -> None:
        self.model = model
        self.plan = plan
        self.bias: Callable[[Tensor], Tensor] | None = None  # of distances, as `Sight` takes it

    def logits(
        self,
        packing: Packing,
        ids: Sequence[int],
        groups: Tensor,
        rows: Tensor,
        memory: Memory,
        through: nn.Module | None = None,
        probe: Probe | None = None,
    ) -> Tensor:
        """groups [slots, keys], rows of the packed `ids` -> [rows, vocabulary]

        `through` is a wrapper around the model to call in its place, such as DDP.
        """
        sights = [
            self._sight(groups[tile.slots, : tile.end], tile.places) for tile in packing.tiles
        ]
        output = (through or self.model)(
            input_ids=packing.tensor(ids)[None],
            position_ids=self.plan.positions.ids(groups)[packing.slots, packing.places][None],
            logits_to_keep=rows,
            use_cache=False,
            **self._hand_over(Layout(packing, sights, memory, probe)),
        )
        return output.logits[0]

    def _hand_over(self, layout: Layout) -> dict[str, Layout]:
        """Get the layout to the attention layers. Returns keyword arguments for the model."""
        return {"layout": layout}

    def _sight(self, groups: Tensor, places: Tensor) -> Sight:
        positions = self.plan.positions
        turns = positions.turns(groups, places)
        return Sight(
            visible(groups, places, source_sees_target=self.plan.source_sees_target),
            partial(positions.distances, groups, places),
            self.bias,
            None if turns is None else Rotation(turns, ~is_target_side(groups), self._frequencies),
        )

    def _frequencies(self, layer: int) -> Tensor:
        rotary = self.model.base_model.get_submodule("rotary_emb")
        if hasattr(rotary, "inv_freq"):
            return rotary.get_buffer("inv_freq")
        return rotary.get_buffer(f"{self.model.config.layer_types[layer]}_inv_freq")  # Gemma 3


class CausalRunner:
    def __init__(self, packed: PackedModel) -> None:
        self._packed = packed
        prefix = packed.plan.prompt.prefix
        self._cache = SlotCache(shared=len(prefix))
        self._groups = SlotTensor()  # [slots, capacity, 1]; zeros are PREFIX
        if prefix:
            self._forward([Run(0, 0, len(prefix))], prefix, [Group.PREFIX] * len(prefix))

    def step(self, tapes: Sequence[Tape], probe: Probe | None = None) -> Tensor:
        return self._forward(
            [Run(tape.slot, tape.cached, tape.backlog) for tape in tapes],
            [token for tape in tapes for token in tape.ids[tape.cached :]],
            [group for tape in tapes for group in tape.groups[tape.cached :]],
            probe,
        )

    def copy(self, sources: list[int], targets: list[int]) -> None:
        self._cache.copy(sources, targets)
        self._groups.copy(sources, targets)

    @torch.no_grad()  # not inference_mode, which sharded weights under training do not survive
    def _forward(
        self,
        runs: list[Run],
        ids: Sequence[int],
        new_groups: list[Group],
        probe: Probe | None = None,
    ) -> Tensor:
        packing = Packing(runs, self._packed.model.device)
        self._groups.write(packing, packing.tensor(new_groups)[:, None])
        groups = self._groups.data[:, : packing.end, 0]
        memory = CachedMemory(self._cache, packing)
        return self._packed.logits(packing, ids, groups, packing.last_rows, memory, probe=probe)
