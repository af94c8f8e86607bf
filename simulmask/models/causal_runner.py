"""Packed passes through a decoder-only model."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn
from transformers import PreTrainedModel

from simulmask.attention.layout import CachedMemory, Layout, Memory, Probe
from simulmask.attention.packing import Packing, Run
from simulmask.attention.sight import Rotation, Sight
from simulmask.attention.slot_cache import SlotCache, SlotTensor
from simulmask.attention.tape import Group, Tape
from simulmask.attention.visibility import is_target_side, visible
from simulmask.models.family import Plan
from simulmask.models.replay import Recorder, Replays
from simulmask.models.weights import decoding_mode


class PackedModel:
    """The one forward pass of both training and decoding. They differ only in their `Memory`."""

    def __init__(self, model: PreTrainedModel, plan: Plan) -> None:
        self.model = model
        self.plan = plan
        self.bias: Callable[[Tensor], Tensor] | None = None  # of distances, as `Sight` takes it

    def logits(
        self,
        packing: Packing,
        groups: Tensor,
        rows: Tensor,
        memory: Memory,
        through: nn.Module | None = None,
        probe: Probe | None = None,
    ) -> Tensor:
        """groups [slots, keys], rows of the packed tokens -> [rows, vocabulary]

        The packing's first label is the token's id. `through` is a wrapper around the model to
        call in its place, such as DDP.
        """
        sights = [
            self._sight(groups[tile.slots, : tile.end], tile.places) for tile in packing.tiles
        ]
        output = (through or self.model)(
            input_ids=packing.labels[0][None],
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
    def __init__(self, packed: PackedModel, record: Recorder | None = None) -> None:
        self._packed = packed
        self._device = packed.model.device
        self._mode = decoding_mode(packed.model)
        prefix = packed.plan.prompt.prefix
        self._cache = SlotCache(shared=len(prefix))
        self._replays = Replays(self._forward, record) if record else None
        # [slots, capacity, 1]; zeros are PREFIX. It grows whenever the cache does.
        self._groups = SlotTensor(on_growth=self._replays.forget if self._replays else None)
        if prefix:
            groups = [Group.PREFIX] * len(prefix)
            self._forward(Packing.of([Run(0, 0, len(prefix))], self._device, prefix, groups))

    def step(self, tapes: Sequence[Tape], probe: Probe | None = None) -> Tensor:
        replays = None if probe and probe.layers else self._replays
        packing = Packing.of(
            [Run(tape.slot, tape.cached, tape.backlog) for tape in tapes],
            self._device,
            [token for tape in tapes for token in tape.ids[tape.cached :]],
            [group for tape in tapes for group in tape.groups[tape.cached :]],
            bucketed=replays is not None,
        )
        return replays(packing)[: len(tapes)] if replays else self._forward(packing, probe)

    def copy(self, sources: list[int], targets: list[int]) -> None:
        with self._mode():
            self._cache.copy(sources, targets)
            self._groups.copy(sources, targets)

    def _forward(self, packing: Packing, probe: Probe | None = None) -> Tensor:
        with self._mode():
            self._groups.write(packing, packing.labels[1][:, None])
            groups = self._groups.data[:, : packing.end, 0]
            memory = CachedMemory(self._cache, packing)
            return self._packed.logits(packing, groups, packing.last_rows, memory, probe=probe)
