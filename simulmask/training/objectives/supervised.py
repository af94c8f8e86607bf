"""Learning from references, under a loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from simulmask.models.masked_pass import MaskedPass
from simulmask.policies import Policy
from simulmask.training.examples import Example, blank_tape, replay
from simulmask.training.losses import CROSS_ENTROPY, Batch, LossFunction, summed
from simulmask.training.objectives.base import Objective


@dataclass
class Supervised(Objective):
    masked_pass: MaskedPass
    function: LossFunction = CROSS_ENTROPY
    policy: Policy | None = None  # one with weights, for the loss to train

    def count(self, examples: Sequence[Example]) -> int:
        return sum(len(example.rows) + len(example.cues) for example in examples)

    def loss(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """There is no padding to tell from the end token."""
        full, setup = None, self.masked_pass.setup
        if getattr(self.function, "needs_full_source", False):
            # First, since a backward pass may compute the latest pass's layers again.
            with torch.no_grad():
                whole = list(map(self._with_full_source, examples))
                full = self.masked_pass.logits(whole, through).float()
        layer = self.policy.hidden_layer(setup.decoder_layers) if self.policy else None
        layers = set(getattr(self.function, "hidden_layers", ()))
        layers |= set() if layer is None else {layer}
        lines = [replace(own, rows=[*own.rows, *dict(own.cues)]) for own in examples]
        output = self.masked_pass.forward(lines, through, layers)
        logits, hidden = output.logits.float(), output.hidden
        total: Tensor | float = 0.0
        if tokens := [token for example in examples for _, token in example.cues]:
            kinds = ([False] * len(own.rows) + [True] * len(own.cues) for own in examples)
            is_cue = torch.tensor([*chain(*kinds)], device=logits.device)
            total = cross_entropy(logits[is_cue], is_cue.new_tensor(tokens, dtype=torch.long))
            total, logits = total * len(tokens), logits[~is_cue]
            hidden = {number: states[~is_cue] for number, states in hidden.items()}
        batch = Batch(logits, hidden, full, examples, self.policy, layer)
        return total + summed(self.function, batch)

    def _with_full_source(self, example: Example) -> Example:
        """Its rows predict the same tokens."""
        tape, pair = blank_tape(self.masked_pass.setup, example.pair), example.pair
        whole = replay(tape, pair, pair.offline_reads)
        return replace(whole, rows=whole.rows[: len(example.rows)])
