"""The steps of a training, validated by real streaming."""

import sys
from contextlib import closing
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, extract_model_from_parallel
from tqdm import tqdm
from transformers import (
    PreTrainedModel,
    PrinterCallback,
    TrainerCallback,
    TrainerState,
    TrainingArguments,
    set_seed,
)

from simulmask.config.commands import TrainConfig
from simulmask.errors import InputError
from simulmask.models.weights import pack_layers
from simulmask.policies.base import DECISION_FILE
from simulmask.policies.weights import write_weights
from simulmask.runs.checkpoint import TrainingRecord
from simulmask.runs.identity import Identity
from simulmask.runs.training_folder import TrainingFolder
from simulmask.tracking import Log
from simulmask.training.decision import learn_decision
from simulmask.training.examples import Examples, RunDataset
from simulmask.training.learners import Learners
from simulmask.training.trainer import (
    PackedTrainer,
    collate,
    enable_gradient_checkpointing,
    turn_dropout_off,
    whole_weights,
    with_lora,
)
from simulmask.training.validation import Validation, best_step
from simulmask.warning import collected_warnings, warn


@dataclass(frozen=True)
class Loop:
    config: TrainConfig
    examples: Examples
    validation: Validation | None
    arguments: TrainingArguments
    folder: TrainingFolder
    identity: Identity
    learners: Learners
    method: str  # for the record
    adapter: str | None  # to go on from
    earlier_steps: int  # that the model has had on the same batches

    @property
    def dataset(self) -> RunDataset:
        return RunDataset(
            self.examples, self.config.batch_size, self.config.train, self.earlier_steps
        )

    @property
    def record(self) -> TrainingRecord:
        pairs, lora = self.examples.pairs, self.config.lora
        record = pairs.setup.record(self.method, load_in_4bit=lora.load_in_4bit)
        languages = tuple(pairs.language_pairs)
        return replace(record, language_pairs=languages) if len(languages) > 1 else record

    def run(self, model: PreTrainedModel, log: Log) -> None:
        """The main process holds the folder's lock."""
        folder, is_main = self.folder, self.arguments.process_index == 0
        if is_main and self.config.overwrite and folder.outputs.written():
            folder = folder.successor(self.identity)
        (folder,) = broadcast_object_list([folder])
        try:
            self._train(model, log, folder)
        finally:
            if is_main:
                folder.outputs.tidy()
        if is_main and folder != self.folder:
            self.folder.outputs.succeed()

    def _train(self, model: PreTrainedModel, log: Log, folder: TrainingFolder) -> None:
        pairs, is_main = self.examples.pairs, self.arguments.process_index == 0
        run = self.identity.to_record() | {"pairs": len(pairs), "skipped": dict(pairs.skipped)}
        run["earlier_steps"] = self.earlier_steps
        self.arguments.output_dir = str(folder.outputs.draft)
        trainer, own = self._trainer(model), self.learners.own
        wait_for_all = trainer.accelerator.wait_for_everyone
        trainer.remove_callback(PrinterCallback)
        steps = _Steps(self, model, folder, log, trainer.accelerator)
        trainer.add_callback(steps)

        if is_main:
            folder.start(run)
        wait_for_all()
        state = folder.latest_state()
        if state and is_main:
            print(f"Resuming from {state}", file=sys.stderr)
        if state:
            own.load_from(state)
        own.start(trainer.accelerator)
        with closing(steps):
            if self.learners.takes_steps:
                trainer.train(resume_from_checkpoint=str(state) if state else None)
        history = trainer.state.log_history
        best = best_step(history, name := self.config.train.keep_best)
        run["steps"] = best or trainer.state.global_step
        if best and best < trainer.state.global_step:
            own.load_from(folder.path / f"checkpoint-{best}")
        if is_main and best:
            print(f"Keeping step {best}, which has the best {name}")
        elif is_main and name:
            warn(f"no validation gave a {name}, so the last step is kept")
        trainer.save_model()
        if is_main:
            own.write(folder.outputs.draft)
        if self.config.decision.label:
            with whole_weights(trainer.model_wrapped):
                self._learn_decision(model, folder)
        if self.validation and not self.learners.takes_steps:
            steps.validate(trainer.state, self.arguments.per_device_train_batch_size)
        wait_for_all()
        if is_main:
            folder.publish_model(
                run | {"history": history, "warnings": collected_warnings()}, self.record
            )

    def _trainer(self, model: PreTrainedModel) -> PackedTrainer:
        options, setup, learners = self.config.train, self.examples.pairs.setup, self.learners
        if options.gradient_checkpointing:
            enable_gradient_checkpointing(model)
        set_seed(options.seed)  # the adapters start at random
        adapted = with_lora(model, self.config.lora, self.adapter)
        if not learners.trains_model:
            adapted.requires_grad_(False)
        if learners.runs_as_it_is or not options.dropout:
            turn_dropout_off(model)
        trainer = PackedTrainer(
            model=adapted,
            args=self.arguments,
            train_dataset=self.dataset,
            data_collator=collate,
            processing_class=setup.card.tokenizer,
        )
        trainer.objective, trainer.own = learners.objective(model, setup), learners.own
        trainer.own_learning_rate = options.own_learning_rate or options.learning_rate
        return trainer

    def _learn_decision(self, model: PreTrainedModel, folder: TrainingFolder) -> None:
        """From the pairs that would have come next, which the model is least likely to know."""
        dataset, setup, config = self.dataset, self.examples.pairs.setup, self.config
        unseen = [dataset[len(dataset) + n].pair for n in range(config.decision.sentences)]
        if is_main := self.arguments.process_index == 0:
            print(f"Learning when to write, on {len(unseen):,} sentences", file=sys.stderr)
        if not config.lora.rank:  # it is saved, and only decodes from here on
            # Packed layers take no autocast, which the wrapper of mixed precision would bring.
            pack_layers(extract_model_from_parallel(model, keep_fp32_wrapper=False), "auto")
        asked = self.learners.policy, config.decision, config.train.seed
        decision = learn_decision(model, setup, unseen, *asked)
        if is_main:
            write_weights(decision, folder.outputs.draft / DECISION_FILE)


@dataclass(eq=False)
class _Steps(TrainerCallback):
    """Progress, validation, and publishing each state that is saved."""

    loop: Loop
    model: PreTrainedModel
    folder: TrainingFolder
    log: Log
    accelerator: Accelerator

    def __post_init__(self) -> None:
        self._bar: tqdm[Any] = tqdm(disable=True)

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._bar = tqdm(
            total=state.max_steps,
            initial=state.global_step,
            unit=" steps",
            disable=not state.is_world_process_zero,
        )

    def on_pre_optimizer_step(self, args: Any, *_: Any, **__: Any) -> None:
        self.loop.learners.own.gather_gradients(self.accelerator, args.max_grad_norm)

    def on_optimizer_step(self, *_: Any, **__: Any) -> None:
        self.loop.learners.own.drop_gradients()

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **extra: Any) -> None:
        self._bar.update()
        options, step = self.loop.config.train, state.global_step
        every = options.validate_every
        if self.loop.validation and (step == state.max_steps or (every and step % every == 0)):
            with whole_weights(extra["model"]):
                self.validate(state, args.per_device_train_batch_size)
        best, patience = best_step(state.log_history, options.keep_best), options.patience
        control.should_save |= best == step
        if best and every and patience and step - best >= patience * every:
            control.should_training_stop = True
        if control.should_training_stop:
            control.should_log = True
            control.should_save = False  # the checkpoint itself is about to be saved
            if best and best < step:
                # Only now, or the Trainer would have asked for an evaluation of its own.
                args.load_best_model_at_end = True
                state.best_model_checkpoint = str(self.folder.path / f"checkpoint-{best}")

    def validate(self, state: TrainerState, batch_size: int) -> None:
        assert self.loop.validation
        metrics, step = self.loop.validation.run(self.model, batch_size), state.global_step
        entry = {f"validation_{name}": value for name, value in metrics.items()}
        state.log_history.append({**entry, "step": step})  # type: ignore[dict-item]
        self.log({**entry, "step": step})
        if state.is_world_process_zero:
            shown = (f"{name} {value:.2f}" for name, value in metrics.items() if value is not None)
            self._bar.write(f"Validation at step {step}: {', '.join(shown)}")

    def on_log(self, args: Any, state: TrainerState, control: Any, **extra: Any) -> None:
        logs = extra["logs"]
        logs.pop("epoch", None)  # the Trainer takes the whole run for one
        state.log_history[-1].pop("epoch", None)
        if "loss" in logs:
            if not isfinite(logs["loss"]):
                raise InputError("the loss is no longer finite: lower train.learning_rate")
            name = "reward" if "reward" in logs else "loss"
            self._bar.set_postfix({name: f"{logs[name]:.3f}"})
            self.log({**logs, "step": state.global_step})

    def on_save(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.accelerator.wait_for_everyone()
        if state.is_world_process_zero:
            best = best_step(state.log_history, self.loop.config.train.keep_best)
            self.loop.learners.own.write(
                self.folder.outputs.draft / f"checkpoint-{state.global_step}"
            )
            self.folder.publish_state(state.global_step, best, self.loop.record)
        self.accelerator.wait_for_everyone()

    def close(self) -> None:
        self._bar.close()
