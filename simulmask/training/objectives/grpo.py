"""Learning from a reward, by GRPO (Shao et al., 2024).

Each sentence is translated several times, by sampling. What did better than its group becomes more
probable. A batch is used once, by the weights that drew it, so no ratio is needed, and no clipping.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from random import Random
from statistics import fmean, pstdev
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from transformers import PreTrainedModel

from simulmask.decoding.rollout import Rollout, log_probs
from simulmask.decoding.search import Greedy, Sample
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError
from simulmask.models.masked_pass import MaskedPass
from simulmask.models.setup import Setup
from simulmask.models.weights import packed_twin
from simulmask.policies import DraftChunk, Learned, Policy, Progress
from simulmask.policies.decision import Drafts
from simulmask.scoring.metrics import Output
from simulmask.training.examples import Example
from simulmask.training.exploring import Explorer, Following, open_pair, run_out
from simulmask.training.objectives.base import Objective
from simulmask.training.pairs import Pair
from simulmask.training.rewards import Reward
from simulmask.translator import Translator

_EDGE = 1e-4  # a threshold of 0 or 1 has no logit


@dataclass(kw_only=True)
class _Sampled(Following):
    """Its likeliest choice is that of the policy: at the threshold, the chances are even."""

    def chance(self, progress: Progress, chunk: DraftChunk) -> float:
        return float((self.margin - torch.tensor(progress.weighed).logit()).sigmoid())

    @property
    def margin(self) -> float:
        return float(torch.tensor(float(self.policy.threshold)).logit(_EDGE))


class Grpo(Objective):
    """What is trained is also what is sampled: the translator's tokens, the decision, or both."""

    def __init__(
        self,
        model: PreTrainedModel,
        setup: Setup,
        reward: Reward,
        policy: Policy,
        rollouts: int,
        *,
        trains_policy: bool,
    ) -> None:
        self.masked_pass = MaskedPass(model, setup, trains=False)
        self._model, self._reward, self._rollouts, self._policy = model, reward, rollouts, policy
        self._trains_model = any(weight.requires_grad for weight in model.parameters())
        self._sampler = model if self._trains_model else packed_twin(model)
        if trains_policy and isinstance(policy, Learned):
            self._policy = _Sampled.of(policy)
        self._figures = defaultdict[str, list[float]](list)

    def count(self, examples: Sequence[Example]) -> int:
        return len(examples) * self._rollouts

    def loss(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        groups = self._sample(examples)
        scored = [
            (live, advantage)
            for example, group in zip(examples, groups, strict=True)
            for live, advantage in zip(group, self._advantages(example.pair, group), strict=True)
        ]
        # Every process needs a gradient, if only of 0.
        streams, advantages = zip(*([own for own in scored if own[1]] or scored[:1]), strict=True)
        total = torch.zeros((), device=self._model.device, requires_grad=True)
        if self._trains_model:
            rollouts = [cast(Rollout, live.result().rollout) for live in streams]
            scores = log_probs(self.masked_pass, rollouts, through)
            for own, advantage in zip(scores, advantages, strict=True):
                total = total - advantage * own.sum()
        return total + self._loss_of_decisions(streams, advantages)

    def figures(self) -> dict[str, float]:
        means = {name: fmean(values) for name, values in self._figures.items()}
        self._figures.clear()
        return means

    @torch.no_grad()
    def _sample(self, examples: Sequence[Example]) -> list[list[Stream]]:
        """With a new engine, since cached keys are those of earlier weights."""
        search = Sample() if self._trains_model else Greedy()
        model, setup = self._sampler, self.masked_pass.setup
        translator = Translator(model, setup, policy=self._policy, search=search, protect=False)
        groups = []
        for example in examples:
            random = Random(example.seed)
            seeds = [random.getrandbits(48) for _ in range(self._rollouts)]
            groups.append([open_pair(translator, example.pair, seed=seed) for seed in seeds])
            for live, seed in zip(groups[-1], seeds, strict=True):
                live.source.close()
                if isinstance(live.policy, Explorer):
                    live.policy.random.seed(seed)
        run_out(translator, [live for group in groups for live in group])
        self._model.train()
        return groups

    def _advantages(self, pair: Pair, group: Sequence[Stream]) -> list[float]:
        rewards = [self._rewarded(pair, live) for live in group]
        self._figures["reward"] += rewards
        mean, spread = fmean(rewards), pstdev(rewards)
        return [(reward - mean) / spread if spread > 1e-9 else 0.0 for reward in rewards]

    def _rewarded(self, pair: Pair, live: Stream) -> float:
        result, target = live.result(), live.rules.setup.task.target
        texts = "".join(pair.words).lstrip(), result.text, pair.references
        timed = result.delays, result.source_length
        value = self._reward(
            Output(pair.line, *texts, *timed, pair.fields, target.code, target.unit)
        )
        if not (hasattr(value, "__float__") and isfinite(value)):
            raise InputError(f"a reward must give a finite number, not {value!r:.60}")
        return float(value)

    def _loss_of_decisions(
        self, streams: Sequence[Stream], advantages: Sequence[float]
    ) -> Tensor | float:
        if not isinstance(sampled := self._policy, _Sampled):
            return 0.0
        made = [
            (trial, advantage)
            for live, advantage in zip(streams, advantages, strict=True)
            for trial in cast(Explorer, live.policy).trials
        ]
        if not made:
            return 0.0
        drafts = Drafts.of([(trial.progress, trial.chunk) for trial, _ in made])
        writing = sampled.margin - sampled.policy.decision.eval().logits(drafts)
        written, weights = writing.new_tensor([(own.is_written, gain) for own, gain in made]).T
        return binary_cross_entropy_with_logits(writing, written, weights, reduction="sum")
