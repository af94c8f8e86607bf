"""A training's scores on held-out pairs: the loss, and those of real streaming."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import PreTrainedModel

from simulmask.config.training import VALIDATION_SCORES
from simulmask.errors import InputError
from simulmask.evaluation.corpus import translate_corpus
from simulmask.models.masked_pass import MaskedPass
from simulmask.policies import Policy
from simulmask.scoring.scores import score
from simulmask.training.examples import Examples
from simulmask.training.objectives.supervised import Supervised
from simulmask.translator import Translator
from simulmask.warning import Doubt, warn

_STREAMING_SCORES = "BLEU", "chrF", "LAAL"


@dataclass(frozen=True)
class Validation:
    examples: Examples
    policy: Policy | None  # None: for the loss alone
    accept: Collection[str] = ()

    @torch.no_grad()
    def run(self, model: PreTrainedModel, batch_size: int) -> dict[str, float | None]:
        """Every process does all of it, since sharded weights need them to keep in step."""
        pairs = self.examples.pairs
        objective = Supervised(MaskedPass(model.eval(), pairs.setup))
        loss = tokens = 0.0
        for start in range(0, len(pairs), batch_size):
            indices = range(start, min(start + batch_size, len(pairs)))
            batch = [self.examples.draw(index, "validation") for index in indices]
            loss += objective.loss(batch).item()
            tokens += objective.count(batch)
        if not self.policy:
            return {"loss": loss / tokens}
        translator = Translator(model, pairs.setup, policy=self.policy)
        instances = list(translate_corpus(translator, pairs.corpus.subset(pairs.lines)))
        metrics = score(instances, pairs.setup.task.target).metrics
        found = {"loss": loss / tokens, **{name: metrics[name] for name in _STREAMING_SCORES}}
        if not (failed := [line.error for line in instances if line.error]):
            return found
        problem = f"{len(failed)} validation sentence(s) failed ({failed[0]})"
        try:
            Doubt.FAILED.refuse_unless(self.accept, problem, "mend that to get a BLEU and a lag")
        except InputError as refusal:  # of these scores: to stop would lose the steps since a save
            warn(str(refusal))
            found |= dict.fromkeys(_STREAMING_SCORES)
        return found | {"failed": len(failed)}


def best_step(history: Sequence[Mapping[str, Any]], name: str | None) -> int | None:
    """The earliest with the best validation score of that name."""
    if name is None:
        return None
    key, sign = f"validation_{name}", VALIDATION_SCORES[name]
    scores = {entry["step"]: sign * entry[key] for entry in history if entry.get(key) is not None}
    return max(scores, key=scores.__getitem__, default=None)
