"""One pass over a batch of examples: packed, with the prefix in the row just once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.packing import Packing, spans_in_a_row
from simulmask.attention.tape import Group
from simulmask.errors import InputError
from simulmask.models.causal import Causal, PackedModel
from simulmask.models.setup import Setup
from simulmask.models.stock import StockPass
from simulmask.training.examples import Example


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
        self._plan = replace(setup.plan, positions=setup.plan.positions.in_training())
        self._model: PackedModel | StockPass
        if (admission := setup.card.admission).obstacle:
            self._model = StockPass(model, batches=admission.batches)
        else:
            self._model = cast(Causal, setup.family).packed(model)
        self.takeover = self._model.takeover  # for a backward pass that computes layers again

    def logits(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """For the examples' `rows` only, one after another: [rows, vocabulary]."""
        rows = [(number, place) for number, one in enumerate(examples) for place in one.rows]
        if isinstance(self._model, StockPass):
            return self._model.forward([one.ids for one in examples], rows, through=through).logits
        spans = spans_in_a_row([(one.ids, one.groups) for one in examples], _shared(examples))
        packing = Packing.of(spans, self._model.device, rows)
        return self._model.forward(self._plan, packing, through=through).logits

    def loss(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """Summed over the target tokens. There is no padding to tell from the end token."""
        logits = self.logits(examples, through).float()
        labels = torch.tensor([label for one in examples for label in one.labels])
        return cross_entropy(logits, labels.to(logits.device), reduction="sum")


def _shared(examples: Sequence[Example]) -> int:
    """How far their prefixes are the same. A prompt's fields may make them differ."""
    columns = zip(*(zip(one.ids, one.groups, strict=True) for one in examples), strict=False)
    return len(list(takewhile(lambda ones: {*ones} == {(ones[0][0], Group.PREFIX)}, columns)))
