"""The steps of a training, validated by real streaming."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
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

from simulmask.config.commands import TrainConfig
from simulmask.config.training import VALIDATION_SCORES
from simulmask.errors import InputError
from simulmask.evaluation.corpus import translate_corpus
from simulmask.policies import Policy
from simulmask.runs.checkpoint import TrainingRecord
from simulmask.runs.identity import Identity
from simulmask.runs.training_folder import TrainingFolder
from simulmask.scoring.scores import score
from simulmask.tracking import Log
from simulmask.training.decision import learn_decision
from simulmask.training.examples import Examples, RunDataset
from simulmask.training.losses import LossFunction
from simulmask.training.masked_pass import MaskedPass
from simulmask.training.trainer import (
    PackedTrainer,
    collate,
    enable_gradient_checkpointing,
    whole_weights,
    with_lora,
)
from simulmask.translator import Translator
from simulmask.warning import Doubt, collected_warnings, warn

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
        masked_pass = MaskedPass(model.eval(), pairs.setup)
        loss = tokens = 0.0
        for start in range(0, len(pairs), batch_size):
            indices = range(start, min(start + batch_size, len(pairs)))
            batch = [self.examples.draw(index, "validation") for index in indices]
            loss += masked_pass.loss(batch).item()
            tokens += sum(len(example.rows) for example in batch)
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


@dataclass(frozen=True)
class Loop:
    config: TrainConfig
    examples: Examples
    validation: Validation | None
    arguments: TrainingArguments
    folder: TrainingFolder
    identity: Identity
    loss: LossFunction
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
        record = pairs.setup.record(self.examples.method.name, load_in_4bit=lora.load_in_4bit)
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
        if self.config.train.gradient_checkpointing:
            enable_gradient_checkpointing(model)
        set_seed(self.config.train.seed)  # the adapters start at random
        trainer = PackedTrainer(
            model=with_lora(model, self.config.lora, self.adapter),
            args=self.arguments,
            train_dataset=self.dataset,
            data_collator=collate,
            processing_class=pairs.setup.card.tokenizer,
        )
        trainer.masked_pass, trainer.loss = MaskedPass(model, pairs.setup), self.loss
        wait_for_all = trainer.accelerator.wait_for_everyone
        trainer.remove_callback(PrinterCallback)
        steps = _Steps(self, model, folder, log, wait_for_all)
        trainer.add_callback(steps)

        if is_main:
            folder.start(run)
        wait_for_all()
        state = folder.latest_state()
        if state and is_main:
            print(f"Resuming from {state}", file=sys.stderr)
        with closing(steps):
            trainer.train(resume_from_checkpoint=str(state) if state else None)
        history = trainer.state.log_history
        best = best_step(history, name := self.config.train.keep_best)
        run["steps"] = best or trainer.state.global_step
        if is_main and best:
            print(f"Keeping step {best}, which has the best {name}")
        elif is_main and name:
            warn(f"no validation gave a {name}, so the last step is kept")
        trainer.save_model()
        if self.config.decision.label:
            with whole_weights(trainer.model_wrapped):
                self._learn_decision(model, folder)
        wait_for_all()
        if is_main:
            folder.publish_model(
                run | {"history": history, "warnings": collected_warnings()}, self.record
            )

    def _learn_decision(self, model: PreTrainedModel, folder: TrainingFolder) -> None:
        """From the pairs that would have come next, which the model is least likely to know."""
        dataset, setup, config = self.dataset, self.examples.pairs.setup, self.config
        unseen = [dataset[len(dataset) + n].pair for n in range(config.decision.sentences)]
        if is_main := self.arguments.process_index == 0:
            print(f"Learning when to write, on {len(unseen):,} sentences", file=sys.stderr)
        decision = learn_decision(model, setup, unseen, config.decision, config.train.seed)
        if is_main:
            decision.write(folder.outputs.draft)


@dataclass(eq=False)
class _Steps(TrainerCallback):
    """Progress, validation, and publishing each state that is saved."""

    loop: Loop
    model: PreTrainedModel
    folder: TrainingFolder
    log: Log
    wait_for_all: Callable[[], None]

    def __post_init__(self) -> None:
        self._bar: tqdm[Any] = tqdm(disable=True)

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._bar = tqdm(
            total=state.max_steps,
            initial=state.global_step,
            unit=" steps",
            disable=not state.is_world_process_zero,
        )

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **extra: Any) -> None:
        self._bar.update()
        validation, options, step = self.loop.validation, self.loop.config.train, state.global_step
        every = options.validate_every
        if validation and (step == state.max_steps or (every and step % every == 0)):
            with whole_weights(extra["model"]):
                metrics = validation.run(self.model, args.per_device_train_batch_size)
            entry = {f"validation_{name}": value for name, value in metrics.items()}
            state.log_history.append({**entry, "step": step})  # type: ignore[dict-item]
            self.log({**entry, "step": step})
            if state.is_world_process_zero:
                shown = (
                    f"{name} {value:.2f}" for name, value in metrics.items() if value is not None
                )
                self._bar.write(f"Validation at step {step}: {', '.join(shown)}")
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

    def on_log(self, args: Any, state: TrainerState, control: Any, **extra: Any) -> None:
        logs = extra["logs"]
        logs.pop("epoch", None)  # the Trainer takes the whole run for one
        state.log_history[-1].pop("epoch", None)
        if "loss" in logs:
            if not isfinite(logs["loss"]):
                raise InputError("the loss is no longer finite: lower train.learning_rate")
            self._bar.set_postfix(loss=f"{logs['loss']:.3f}")
            self.log({**logs, "step": state.global_step})

    def on_save(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.wait_for_all()
        if state.is_world_process_zero:
            best = best_step(state.log_history, self.loop.config.train.keep_best)
            self.folder.publish_state(state.global_step, best, self.loop.record)
        self.wait_for_all()

    def close(self) -> None:
        self._bar.close()
