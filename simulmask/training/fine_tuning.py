"""A training run: started, resumed or found finished."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, TrainingArguments

from simulmask.data.corpus import Corpus, Texts
from simulmask.data.description import describe
from simulmask.data.doubts import warn_of_doubts
from simulmask.data.identity import Identity, code_digests, digest, flatten
from simulmask.decoding.settings import Settings, watched_layers
from simulmask.errors import InputError, require_count, require_number
from simulmask.models.checkpoint import RECORD_FILE, TrainingRecord, read_training
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.loading import (
    ModelCard,
    fingerprint,
    load_weights,
    part_fingerprints,
    without_weights,
)
from simulmask.models.setup import Setup
from simulmask.policies import Policy, WaitK
from simulmask.text.prompt import Wording
from simulmask.tracking import TrackingOptions, track
from simulmask.training.examples import Examples, RunDataset
from simulmask.training.folder import TrainingFolder
from simulmask.training.loop import Loop, Validation
from simulmask.training.losses import CROSS_ENTROPY, Loss, LossFunction, check_loss
from simulmask.training.masked_pass import require_trainable
from simulmask.training.methods import METHODS, Method
from simulmask.training.options import LoraOptions, TrainOptions
from simulmask.training.pairs import Pairs
from simulmask.training.schedules import Schedule, WaitKSchedule
from simulmask.training.trainer import training_arguments

# They leave the trained weights as they are, so a resumed run may change them.
_FREE_SETTINGS = (
    *("output_dir", "overwrite", "device", "wandb.", "parallel.", "policy.", "model.preset."),
    *("model.override", "model.device_map", "then"),
    *("data.", "train.accumulation", "train.gradient_checkpointing"),
    *("train.log_every", "train.save_every", "train.validate_every"),
)


@dataclass(frozen=True)
class Checkpoint:
    """A trained model's folder, as `fine_tune` gives it. It goes wherever a path does."""

    path: Path

    @property
    def history(self) -> list[dict[str, Any]]:
        """The losses and validation scores, by step: `pandas.DataFrame(checkpoint.history)`."""
        return list((read_training(self.path) or {}).get("history", ()))

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def fine_tune(
    model: str | Path | Checkpoint,
    sources: Texts,
    references: Texts,
    *,
    output_dir: str | Path,
    source_lang: str | None = None,
    target_lang: str | None = None,
    prompt: Wording | None = None,
    fields: Mapping[str, str] | None = None,
    columns: Mapping[str, Sequence[Any]] | None = None,
    positions: str | None = None,
    position_offset: int | None = None,
    method: Method | str = "simulmask",
    schedule: Schedule | None = None,
    loss: LossFunction = CROSS_ENTROPY,
    alignments: Texts | None = None,
    validation: Sequence[Any] | None = None,
    policy: Policy | None = None,
    batch_size: int = 16,
    lora: Mapping[str, Any] | None = None,
    device: str = "auto",
    dtype: str = "auto",
    trust_remote_code: bool = False,
    overwrite: bool = False,
    wandb: Mapping[str, str] | None = None,
    **train: Any,
) -> Checkpoint:
    """Train a decoder-only model for streaming, as `simulmask train` does.

    The same call resumes a run that was cut short, and does nothing to one that is finished.

    Args:
        model: a hub id or a folder.
        sources, references, alignments: lists of texts, or files with one on each line.
        source_lang, target_lang, prompt, fields, positions, position_offset: as for a `Setup`.
        columns: per name, a value for each pair. They become its `fields`.
        method: a `Method`, or `simulmask`, `offline`, `prefix` or `conversational`.
        schedule: by default wait-3.
        loss: a `Loss`, or a function of a `Batch`.
        validation: sources and references, then alignments and columns if they are needed.
        policy: for streaming those; by default wait-3.
        lora: its `rank`, and any more of the `lora` settings.
        wandb: its `mode`, `project`, `entity` and `group`.
        **train: the `train` settings, such as `max_steps`, `learning_rate` and `seed`.
    """
    if isinstance(method, str):
        if method not in METHODS:
            raise InputError(f"method must be a Method, or one of {', '.join(METHODS)}")
        method = METHODS[method]()
    name = os.path.expanduser(model)
    schedule, prompt = schedule or WaitKSchedule(), prompt or Wording()
    options, adapter = TrainOptions(**train), LoraOptions(**lora or {})
    corpus = Corpus.of(sources, references, alignments, columns)
    task = {"source_lang": source_lang, "target_lang": target_lang, "fields": dict(fields or {})}
    task |= {"positions": positions, "position_offset": position_offset}  # type: ignore[dict-item]
    loading = {
        "name": name,
        "dtype": dtype,
        "weights": "auto",
        "trust_remote_code": trust_remote_code,
    }
    config = {
        "model": loading | {"ignore_checkpoint": False},
        **task,
        "prompt": vars(prompt)
        | {key: vars(prompt)[key] or {} for key in ("chat_args", "part_args")},
        **{"method": method, "schedule": schedule, "loss": loss, "batch_size": batch_size},
        **{"train": asdict(options), "lora": asdict(adapter), "device": device},
    }
    digests: dict[str, str] = {}
    files = (
        one
        for one in (sources, references, alignments, *(validation or ()))
        if isinstance(one, str | Path)
    )
    job = FineTuning(
        config=describe(config, digests),
        name=name,
        card=ModelCard.load(name, trust_remote_code=trust_remote_code),
        task=task | {"prompt": prompt},
        corpus=corpus,
        held_out=Corpus.of(*validation) if validation else None,
        method=method,
        schedule=schedule,
        loss=loss,
        policy=policy or WaitK(),
        options=options,
        lora=adapter,
        path=Path(output_dir).expanduser(),
        tracking=TrackingOptions(**wandb or {}),
        inputs=[Path(one).expanduser() for one in files],
        digests=digests,
    )
    job.run(overwrite=overwrite)
    return Checkpoint(job.path)


@dataclass
class FineTuning:
    """What `fine_tune` and the command have in common. `config` is in the command's terms."""

    config: Mapping[str, Any]
    name: str
    card: ModelCard
    task: Mapping[str, Any]  # keywords for a `Setup`
    corpus: Corpus
    held_out: Corpus | None
    method: Method
    schedule: Schedule
    loss: LossFunction
    policy: Policy
    options: TrainOptions
    lora: LoraOptions
    path: Path
    tracking: TrackingOptions
    inputs: Collection[Path] = ()
    digests: Mapping[str, str] = field(default_factory=dict)  # of what `config` cannot name

    def run(self, *, overwrite: bool = False) -> None:
        self._check()
        folder, identity = TrainingFolder(self.path, self.inputs), self._identity()
        folder.check(identity, overwrite=overwrite)
        if folder.is_finished and not overwrite:
            print(f"{folder.path} is already trained with these settings")
            return

        setup = self._setup(None if overwrite else folder.latest_state())
        device, batch_size = choose_device(self.config["device"]), self.config["batch_size"]
        dtype = choose_dtype(self.config["model"]["dtype"], device)
        arguments = training_arguments(self.options, batch_size, device, dtype, self._sharding)
        is_main = arguments.process_index == 0

        def examples(corpus: Corpus) -> Examples:
            pairs = Pairs(corpus, setup, self.options.max_length)
            if is_main:
                warn_of_doubts(corpus, setup.request.source, setup.request.target)
                print(f"{corpus.name}: {pairs.summary()}", flush=True)
            (made := Examples(pairs, self.method, self.schedule)).draw(0, "")  # a faulty one raises
            return made

        loop = Loop(
            examples(self.corpus),
            Validation(examples(self.held_out), self.policy) if self.held_out else None,
            *(batch_size, self.options, self.lora, arguments, folder, identity, self.loss),
        )
        steps, every = (
            RunDataset(loop.examples, batch_size, self.options).steps,
            self.options.save_every,
        )
        folder.check_room(self.card.tokenizer, range(every, steps, every))
        model = self._load(setup, dtype, arguments)
        with folder.outputs.locked() if is_main else nullcontext():
            folder.check(identity, overwrite=overwrite)  # now that it cannot change
            with track(
                self.tracking if is_main else TrackingOptions(), self.path, self.config
            ) as tracker:
                loop.run(model, tracker, overwrite=overwrite)
        if is_main:
            print(f"Saved in {folder.path}: {self.method.name}, {setup.summary}")

    @property
    def _sharding(self) -> Mapping[str, Any]:
        return self.config.get("parallel", {}).get("fsdp") or {}

    def _check(self) -> None:
        require_count("batch_size", self.config["batch_size"])
        check_loss(self.loss)
        for kind, own in {
            Method: self.method,
            Schedule: self.schedule,
            Policy: self.policy,
        }.items():
            if not isinstance(own, kind):
                raise InputError(
                    f"{kind.__name__.lower()} must be a {kind.__name__}, not {own!r:.60}"
                )
        for corpus in filter(None, (self.corpus, self.held_out)):
            if self.schedule.needs_alignments != (corpus.alignments is not None):
                raise InputError("schedule=alignment and data.alignment go together")
        for tuned in map(Path, filter(None, (self.name, self.card.base))):
            if tuned.is_dir() and tuned.resolve().is_relative_to(self.path.resolve()):
                raise InputError("output_dir holds the model to be tuned: choose another")

    def _identity(self) -> Identity:
        config, wording = self.config, self.task["prompt"]
        free = (*_FREE_SETTINGS, *["loss."] * (type(self.loss) is Loss))  # 0.1.0 had no other
        digests = {"the model": fingerprint(self.name)} | part_fingerprints(self.name, self.card)
        digests |= code_digests([config[key] for key in ("method", "schedule", "loss")])
        if wording.field_names:
            digests["the prompt's fields"] = self.corpus.fields_digest(wording.field_names)
        if wording.examples:
            digests["the prompt's examples"] = digest(map(str, wording.examples))
        settings = flatten(config, without=free) | {"data": self.corpus.digest()}
        return Identity(settings, digests | dict(self.digests))

    def _setup(self, state: Path | None) -> Setup:
        if self.card.base and self.lora.rank:
            raise InputError(
                "this model is a LoRA adapter: tune all its weights, or adapt its base"
            )
        require_trainable(self.card.config)
        setup = Setup.for_training(self.card, self.method, **self.task)
        if state:
            begun = TrainingRecord.read(state / RECORD_FILE)
            setup = setup.prompted(begun.prompt_edition, begun.prompt)
        watched_layers(
            Settings(policy=self.policy), setup
        )  # or validation would find out at the end
        depth = setup.family.decoder_layers(self.card.config)
        for layer in getattr(self.loss, "hidden_layers", ()):
            require_number("a loss's hidden layer", layer, least=-depth - 1, most=depth)
        return setup

    def _load(
        self, setup: Setup, dtype: torch.dtype, arguments: TrainingArguments
    ) -> PreTrainedModel:
        dtype = dtype if self.lora.rank else torch.float32  # weights that learn need the precision
        is_handed_out = (
            self._sharding.get("cpu_ram_efficient_loading") and not self.lora.load_in_4bit
        )
        if is_handed_out and arguments.process_index:
            return without_weights(setup.card, dtype)
        weights = "4bit" if self.lora.load_in_4bit else "stock"
        place = "cpu" if is_handed_out else arguments.device
        return load_weights(self.name, setup.card, device=place, dtype=dtype, weights=weights)
