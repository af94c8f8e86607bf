"""One pass over a batch of examples: packed, with what they share in the row just once."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice, pairwise, takewhile
from operator import eq
from typing import cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.packing import Packing, spans_in_a_row
from simulmask.errors import InputError
from simulmask.models.causal import Causal, PackedModel
from simulmask.models.family import Cache
from simulmask.models.runner import StepOutput
from simulmask.models.setup import Setup
from simulmask.models.stock import StockPass
from simulmask.training.examples import Example, blank_tape, replay
from simulmask.training.losses import CROSS_ENTROPY, Batch, LossFunction, summed


def require_trainable(config: PreTrainedConfig) -> None:
    if config.is_encoder_decoder:
        raise InputError(
            f"{config.model_type} is an encoder-decoder model, and training needs a "
            "decoder-only one: try model=smollm2-135m"
        )


class MaskedPass:
    """On the stock tier only plain causal masks are trained, so there it is a padded stock pass."""

    def __init__(self, model: PreTrainedModel, setup: Setup) -> None:
        require_trainable(setup.card.config)
        self._setup = setup
        self._layout = replace(setup.layout, positions=setup.layout.positions.in_training())
        self._model: PackedModel | StockPass
        if (admission := setup.card.admission).obstacle:
            self._model = StockPass(model, batches=admission.batches)
        else:
            self._model = cast(Causal, setup.family).packed(model)
        self.takeover = self._model.takeover  # for a backward pass that computes layers again

    def logits(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """For the examples' `rows` only, one after another: [rows, vocabulary]."""
        return self.forward(examples, through).logits

    def loss(
        self,
        examples: Sequence[Example],
        through: nn.Module | None = None,
        loss: LossFunction = CROSS_ENTROPY,
    ) -> Tensor:
        """Summed over the target tokens. There is no padding to tell from the end token."""
        full = None
        if getattr(loss, "needs_full_source", False):
            # First, since a backward pass may compute the latest pass's layers again.
            with torch.no_grad():
                full = self.logits(list(map(self._with_full_source, examples)), through).float()
        output = self.forward(examples, through, getattr(loss, "hidden_layers", ()))
        return summed(loss, Batch(output.logits.float(), output.hidden, full, examples))

    def forward(
        self,
        examples: Sequence[Example],
        through: nn.Module | None = None,
        layers: Collection[int] = (),
    ) -> StepOutput:
        rows = [(n, place) for n, example in enumerate(examples) for place in example.rows]
        lines = [(example.ids, example.groups) for example in examples]
        is_stock = self._setup.task.cache is Cache.RECOMPUTE or self._setup.task.turns
        shared = [0, *(_shared(*two, is_stock=is_stock) for two in pairwise(examples))]
        if isinstance(self._model, StockPass):
            holders = list(range(len(examples)))  # a later line may hold all of an earlier one
            for n in reversed(holders[:-1]):
                holders[n] = holders[n + 1] if shared[n + 1] == len(examples[n].ids) else n
            rows = [(holders[n], place) for n, place in rows]
            return self._model.forward([ids for ids, _ in lines], rows, (), layers, through)
        spans = spans_in_a_row(lines, shared)
        packing = Packing.of(spans, self._model.device, rows)
        return self._model.forward(self._layout, packing, hidden_layers=layers, through=through)

    def _with_full_source(self, example: Example) -> Example:
        """Its rows predict the same tokens."""
        pair = example.pair
        whole = replay(blank_tape(self._setup, pair), pair, [len(pair.words)] * len(pair.chunks))
        return replace(whole, rows=[whole.rows[index] for index in example.predicted])


def _shared(before: Example, example: Example, *, is_stock: bool) -> int:
    """How much of its prompt and context the example before it holds too.

    On a stock tape, a token's keys do not depend on its group.
    """
    cells = (
        own.ids if is_stock else zip(own.ids, own.groups, strict=True) for own in (before, example)
    )
    same = takewhile(bool, map(eq, *cells))
    return sum(islice(same, example.opening))
