"""One pass over a batch of examples: packed, with the prefix in the row just once."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.layout import RowMemory
from simulmask.attention.packing import Packing, Run
from simulmask.attention.tape import Group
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

    def logits(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """For the examples' `rows` only, one after another: [rows, vocabulary]."""
        runs, rows = [], []
        ids: list[int] = []
        for slot, example in enumerate(examples):
            start = self._shared if slot else 0  # the first example brings the prefix for all
            runs.append(Run(slot, start, len(example.ids) - start))
            rows += [len(ids) + place - start for place in example.rows]
            ids += example.ids[start:]
        packing = Packing.of(runs, self._packed.model.device, ids)
        padded = [one.groups + [Group.TARGET] * (packing.end - len(one.ids)) for one in examples]
        groups = packing.tensor([group for row in padded for group in row]).view(len(runs), -1)
        memory = RowMemory(packing, self._shared)
        return self._packed.logits(packing, groups, packing.tensor(rows), memory, through)

    def loss(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """Summed over the target tokens. There is no padding to tell from the end token."""
        logits = self.logits(examples, through).float()
        labels = torch.tensor([label for one in examples for label in one.labels])
        return cross_entropy(logits, labels.to(logits.device), reduction="sum")
