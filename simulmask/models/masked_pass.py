"""One pass over whole tapes, with a gradient. It gives the logits that streaming gave."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile
from operator import eq
from typing import cast

from torch import Tensor, nn
from transformers import PreTrainedModel

from simulmask.attention.packing import Packing, spans_in_a_row
from simulmask.attention.tape import Group
from simulmask.models.causal import Causal, PackedModel
from simulmask.models.family import Cache
from simulmask.models.runner import StepOutput
from simulmask.models.setup import Setup
from simulmask.models.stock import StockPass


@dataclass(frozen=True)
class Line:
    """What a tape holds, and the places whose output is wanted."""

    ids: list[int]
    groups: list[Group]
    sources: Sequence[Sequence[int]]  # as `Tape.sources`
    rows: list[int]
    opening: int  # what stands before it may be shared with the line before

    def continues(self, other: "Line") -> bool:
        columns = (self.ids, other.ids), (self.groups, other.groups), (self.sources, other.sources)
        return all(own[: len(start)] == start for own, start in columns)


class MaskedPass:
    """Packed, with what the lines share in the row just once.

    Encoder-decoders and the stock tier need no mask of ours, and get a padded stock pass.

    Args:
        trains: the positions are those for training, which only an ablation makes differ.
    """

    def __init__(self, model: PreTrainedModel, setup: Setup, *, trains: bool = True) -> None:
        self.setup, self._layout = setup, setup.layout
        if trains:
            self._layout = replace(setup.layout, positions=setup.layout.positions.in_training())
        self._model: PackedModel | StockPass
        if (admission := setup.card.admission).obstacle or model.config.is_encoder_decoder:
            self._model = StockPass(model, batches=admission.batches)
        else:
            self._model = cast(Causal, setup.family).packed(model)
        self.takeover = self._model.takeover  # for a backward pass that computes layers again

    def logits(self, lines: Sequence[Line], through: nn.Module | None = None) -> Tensor:
        """For the lines' `rows` only, one after another: [rows, vocabulary]."""
        return self.forward(lines, through).logits

    def forward(
        self, lines: Sequence[Line], through: nn.Module | None = None, layers: Collection[int] = ()
    ) -> StepOutput:
        """`through` is a wrapper around the model to call in its place, such as DDP."""
        rows = [(n, place) for n, line in enumerate(lines) for place in line.rows]
        targets = [line.ids for line in lines]
        if isinstance(self._model, StockPass) and lines[0].sources:
            sources = [line.sources for line in lines]
            return self._model.forward(targets, rows, sources, layers, through)
        is_stock = self.setup.task.cache is Cache.RECOMPUTE or self.setup.task.turns
        shared = [0, *(_shared(*two, is_stock=is_stock) for two in pairwise(lines))]
        if isinstance(self._model, StockPass):
            holders = list(range(len(lines)))  # a later line may hold all of an earlier one
            for n in reversed(holders[:-1]):
                holders[n] = holders[n + 1] if shared[n + 1] == len(targets[n]) else n
            rows = [(holders[n], place) for n, place in rows]
            return self._model.forward(targets, rows, (), layers, through)
        spans = spans_in_a_row([(line.ids, line.groups) for line in lines], shared)
        packing = Packing.of(spans, self._model.device, rows)
        return self._model.forward(self._layout, packing, hidden_layers=layers, through=through)


def _shared(before: Line, line: Line, *, is_stock: bool) -> int:
    """How much of its start the line before it holds too.

    On a stock tape, a token's keys do not depend on its group.
    """
    cells = (
        own.ids if is_stock else zip(own.ids, own.groups, strict=True) for own in (before, line)
    )
    same = takewhile(bool, map(eq, *cells))
    return sum(islice(same, line.opening))
