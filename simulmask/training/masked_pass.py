"""One pass over a batch of examples: packed, with the prefix in the row just once."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.packing import Packing, spans_in_a_row
from simulmask.errors import InputError
from simulmask.models.causal import Causal
from simulmask.models.families import family_of
from simulmask.models.setup import Setup
from simulmask.training.examples import Example


def trainable_family(config: PreTrainedConfig) -> Causal:
    if not isinstance(family := family_of(config), Causal):
        raise InputError(
            f"{config.model_type} is an encoder-decoder model, and training needs a "
            "decoder-only one: try model=smollm2-135m"
        )
    return family


class MaskedPass:
    def __init__(self, model: PreTrainedModel, setup: Setup) -> None:
        plan = replace(setup.plan, positions=setup.plan.positions.in_training())
        self._packed = trainable_family(setup.card.config).packed(model, plan)
        self._shared = len(plan.prompt.prefix)
        self.takeover = self._packed.takeover  # for a backward pass that computes layers again

    def logits(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """For the examples' `rows` only, one after another: [rows, vocabulary]."""
        spans = spans_in_a_row([(one.ids, one.groups) for one in examples], self._shared)
        rows = [(number, place) for number, one in enumerate(examples) for place in one.rows]
        packing = Packing.of(spans, self._packed.model.device, rows)
        return self._packed.forward(packing, through=through).logits

    def loss(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """Summed over the target tokens. There is no padding to tell from the end token."""
        logits = self.logits(examples, through).float()
        labels = torch.tensor([label for one in examples for label in one.labels])
        return cross_entropy(logits, labels.to(logits.device), reduction="sum")
