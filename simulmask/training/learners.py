"""What a run trains, and by which objective. Settings that would have no effect are refused."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from torch import nn
from transformers import PreTrainedModel

from simulmask.config.commands import TrainConfig
from simulmask.config.training import TrainOptions
from simulmask.declaring import check
from simulmask.errors import InputError
from simulmask.models.masked_pass import MaskedPass
from simulmask.models.setup import Setup
from simulmask.policies import Learned, Policy
from simulmask.policies.base import DECISION_FILE, FindFile
from simulmask.policies.decision import Decision
from simulmask.runs.training_folder import LOSS_FILE
from simulmask.training.losses import Loss, LossFunction, check_loss
from simulmask.training.objectives.base import Objective
from simulmask.training.objectives.grpo import Grpo
from simulmask.training.objectives.supervised import Supervised
from simulmask.training.own_weights import OwnWeights
from simulmask.training.rewards import Reward

_OF_STEPS = "epochs", "max_steps", "learning_rate", "keep_best"


@dataclass(frozen=True)
class Learners:
    """`find` gives the files of the model that the run starts from."""

    config: TrainConfig
    loss: LossFunction
    reward: Reward | None
    given_policy: Policy
    find: FindFile

    @property
    def trains_model(self) -> bool:
        return self.config.train.freeze != "translator"

    @property
    def runs_as_it_is(self) -> bool:
        """True if the model is run as `eval` would run it, and not as a method says."""
        return self.reward is not None or not self.trains_model

    @property
    def takes_steps(self) -> bool:
        """False if all that is left is a `decision.label`."""
        return self.trains_model or self.reward is not None or type(self.loss) is not Loss

    @property
    def uses_policy(self) -> bool:
        """True if the policy has a part in the result."""
        return self.reward is not None or isinstance(self.given_policy, nn.Module)

    @cached_property
    def policy(self) -> Policy:
        """Under a reward, `policy=learned` has a copy of the stored decision, which may learn."""
        policy = self.given_policy
        if self.reward is None or not isinstance(policy, Learned) or isinstance(policy, Decision):
            return policy
        return policy.asking(deepcopy(policy.for_checkpoint(self.find).decision))

    @cached_property
    def own(self) -> OwnWeights:
        policy = self.policy
        is_learned = isinstance(policy, Learned) and self.uses_policy
        parts = {LOSS_FILE: self.loss, DECISION_FILE: policy.decision if is_learned else policy}  # type: ignore[attr-defined]
        modules = {name: part for name, part in parts.items() if isinstance(part, nn.Module)}
        is_fixed = self.config.train.freeze == "policy"
        return OwnWeights(modules, {DECISION_FILE} if is_fixed else set())

    def objective(self, model: PreTrainedModel, setup: Setup) -> Objective:
        options = self.config.train
        if self.reward is None:
            policy = self.policy if isinstance(self.policy, nn.Module) else None
            return Supervised(MaskedPass(model, setup), self.loss, policy)
        trains = options.freeze != "policy"
        return Grpo(model, setup, self.reward, self.policy, options.rollouts, trains_policy=trains)

    def check(self) -> None:
        check("policy", self.given_policy, Policy)
        check_loss(self.loss)
        if self.reward is not None and (not callable(self.reward) or isinstance(self.reward, type)):
            raise InputError(f"reward must be a function of an Output, not {self.reward!r:.60}")
        if problem := next((text for text, holds in self._problems().items() if holds), None):
            raise InputError(problem)

    def _problems(self) -> dict[str, object]:
        config, options, label = self.config, self.config.train, self.config.decision.label
        has_reward, has_loss = self.reward is not None, type(self.loss) is not Loss
        is_module, trained = isinstance(self.policy, nn.Module), self.own.trained
        is_decision = isinstance(self.policy, Decision)
        is_reached = has_loss or (is_decision and (has_reward or label))
        return {
            "a reward takes the place of the loss: leave one out": has_reward and has_loss,
            "train.rollouts needs a reward": options.rollouts != TrainOptions.rollouts
            and not has_reward,
            "learn the decision first, and then go on from that checkpoint with the reward": (
                has_reward and label
            ),
            "train.freeze=policy needs a policy with weights, and no decision.label": (
                options.freeze == "policy" and (label or DECISION_FILE not in self.own.modules)
            ),
            "with train.freeze=translator nothing is left to train: give a decision.label, "
            "or a policy with weights and a reward or loss": not self.trains_model
            and not (trained or (label and not self.takes_steps)),
            "nothing would train the policy's weights: give a loss that calls it, or "
            "train.freeze=policy; a Decision also learns from a reward or a decision.label": (
                is_module and trained and options.freeze != "policy" and not is_reached
            ),
            "decision.label needs a policy that is a Decision, or one without weights": (
                label and is_module and not is_decision
            ),
            "decision.layer and decision.haste are for the built-in decision: leave them out": (
                is_decision and (config.decision.layer is not None or config.decision.haste)
            ),
            "train.own_learning_rate needs a loss or a policy that learns in steps": (
                options.own_learning_rate and not (trained and self.takes_steps)
            ),
            "a decision.label alone takes no steps: leave out their number, rate and keep_best": (
                not self.takes_steps
                and any(getattr(options, name) != getattr(TrainOptions, name) for name in _OF_STEPS)
            ),
            "a frozen translator takes no lora.rank": config.lora.rank and not self.trains_model,
            "lora.dropout would have no effect under a reward, or with train.dropout=false": (
                config.lora.dropout and (has_reward or not options.dropout)
            ),
            "parallel=fsdp trains only a translator, under a loss: use parallel=ddp": (
                config.parallel.get("fsdp") and (self.runs_as_it_is or trained)
            ),
        }
