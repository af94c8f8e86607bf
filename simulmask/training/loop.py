"""The steps of a training, validated by real streaming."""

import sys
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any

import torch
from accelerate.utils import broadcast_object_list
from tqdm import tqdm
from transformers import (
    PreTrainedModel,
    PrinterCallback,
    TrainerCallback,
    TrainerState,
    TrainingArguments,
    set_seed,
)

from simulmask.data.identity import Identity
from simulmask.errors import InputError
from simulmask.evaluation.corpus import translate_corpus
from simulmask.policies import Policy
from simulmask.scoring.scores import score
from simulmask.tracking import Tracker
from simulmask.training.examples import Examples, RunDataset
from simulmask.training.folder import TrainingFolder
from simulmask.training.losses import LossFunction
from simulmask.training.masked_pass import MaskedPass
from simulmask.training.options import LoraOptions, TrainOptions
from simulmask.training.trainer import (
    PackedTrainer,
    collate,
    enable_gradient_checkpointing,
    whole_weights,
    with_lora,
)
from simulmask.translator import Translator


@dataclass(frozen=True)
class Validation:
    examples: Examples
    policy: Policy

    @torch.no_grad()
    def run(self, model: PreTrainedModel, batch_size: int) -> dict[str, float | None]:
        """Every process does all of it, since sharded weights need them to keep in step."""
        pairs = self.examples.pairs
        translator = Translator(model, pairs.setup, policy=self.policy)
        masked_pass = MaskedPass(model, pairs.setup)
        loss = tokens = 0.0
        for start in range(0, len(pairs), batch_size):
            indices = range(start, min(start + batch_size, len(pairs)))
            batch = [self.examples.draw(index, "validation") for index in indices]
            loss += masked_pass.loss(batch).item()
            tokens += sum(len(example.rows) for example in batch)
        instances = list(translate_corpus(translator, pairs.corpus.subset(pairs.lines)))
        if failed := [one.error for one in instances if one.error]:
            warnings.warn(f"{len(failed)} validation sentence(s) failed: {failed[0]}", stacklevel=1)
        metrics = score(instances, pairs.setup.request.target).metrics
        return {"loss": loss / tokens, "BLEU": metrics["BLEU"], "LAAL": metrics["LAAL"]}


@dataclass(frozen=True)
class Loop:
    examples: Examples
    validation: Validation | None
    batch_size: int
    options: TrainOptions
    lora: LoraOptions
    arguments: TrainingArguments
    folder: TrainingFolder
    identity: Identity
    loss: LossFunction

    def run(self, model: PreTrainedModel, tracker: Tracker, *, overwrite: bool = False) -> None:
        """The main process holds the folder's lock."""
        folder, is_main = self.folder, self.arguments.process_index == 0
        if is_main and overwrite and folder.outputs.written():
            folder = folder.successor(self.identity)
        (folder,) = broadcast_object_list([folder])
        try:
            self._train(model, tracker, folder)
        finally:
            if is_main:
                folder.outputs.tidy()
        if is_main and folder != self.folder:
            self.folder.outputs.succeed()

    def _train(self, model: PreTrainedModel, tracker: Tracker, folder: TrainingFolder) -> None:
        pairs, is_main = self.examples.pairs, self.arguments.process_index == 0
        record = pairs.setup.record(self.examples.method.name, load_in_4bit=self.lora.load_in_4bit)
        run = self.identity.to_record() | {"pairs": len(pairs), "skipped": dict(pairs.skipped)}
        self.arguments.output_dir = str(folder.outputs.draft)
        if self.options.gradient_checkpointing:
            enable_gradient_checkpointing(model)
        set_seed(self.options.seed)  # the adapters start at random
        trainer = PackedTrainer(
            model=with_lora(model, self.lora),
            args=self.arguments,
            train_dataset=RunDataset(self.examples, self.batch_size, self.options),
            data_collator=collate,
            processing_class=pairs.setup.card.tokenizer,
        )
        trainer.masked_pass, trainer.loss = MaskedPass(model, pairs.setup), self.loss
        wait_for_all = trainer.accelerator.wait_for_everyone
        trainer.remove_callback(PrinterCallback)
        steps = _Steps(
            self, model, partial(folder.publish_state, record=record), tracker, wait_for_all
        )
        trainer.add_callback(steps)

        if is_main:
            folder.start(run)
        wait_for_all()
        state = folder.latest_state()
        if state and is_main:
            print(f"Resuming from {state}", file=sys.stderr)
        with closing(steps):
            trainer.train(resume_from_checkpoint=str(state) if state else None)
        trainer.save_model()
        wait_for_all()
        if is_main:
            folder.publish_model({**run, "history": trainer.state.log_history}, record)


class _Steps(TrainerCallback):
    """Progress, validation, and publishing each state that is saved."""

    def __init__(
        self,
        job: Loop,
        model: PreTrainedModel,
        publish_state: Callable[[int], None],
        tracker: Tracker,
        wait_for_all: Callable[[], None],
    ) -> None:
        self._bar: tqdm[Any] = tqdm(disable=True)
        self._job = job
        self._model = model
        self._publish_state = publish_state
        self._tracker = tracker
        self._wait_for_all = wait_for_all

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._bar = tqdm(
            total=state.max_steps,
            initial=state.global_step,
            unit=" steps",
            disable=not state.is_world_process_zero,
        )

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **extra: Any) -> None:
        self._bar.update()
        job, step = self._job, state.global_step
        if step == state.max_steps:
            control.should_log = True
            control.should_save = False  # the checkpoint itself is about to be saved
        every = job.options.validate_every
        if job.validation and (step == state.max_steps or (every and step % every == 0)):
            with whole_weights(extra["model"]):
                metrics = job.validation.run(self._model, args.per_device_train_batch_size)
            entry = {f"validation_{name}": value for name, value in metrics.items()}
            state.log_history.append({**entry, "step": step})  # type: ignore[dict-item]
            self._tracker.log({**entry, "step": step})
            if state.is_world_process_zero:
                shown = (
                    f"{name} {value:.2f}" for name, value in metrics.items() if value is not None
                )
                self._bar.write(f"Validation at step {step}: {', '.join(shown)}")

    def on_log(self, args: Any, state: TrainerState, control: Any, **extra: Any) -> None:
        logs = extra["logs"]
        logs.pop("epoch", None)  # the Trainer takes the whole run for one
        state.log_history[-1].pop("epoch", None)
        if "loss" in logs:
            if not isfinite(logs["loss"]):
                raise InputError("the loss is no longer finite: lower train.learning_rate")
            self._bar.set_postfix(loss=f"{logs['loss']:.3f}")
            self._tracker.log({**logs, "step": state.global_step})

    def on_save(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._wait_for_all()
        if state.is_world_process_zero:
            self._publish_state(state.global_step)
        self._wait_for_all()

    def close(self) -> None:
        self._bar.close()
