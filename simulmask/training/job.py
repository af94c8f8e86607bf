"""A training run: started, resumed or found finished."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, TrainingArguments

from simulmask.config.commands import TrackingOptions, TrainConfig
from simulmask.corpora.corpus import Corpus
from simulmask.corpora.doubts import check_sides
from simulmask.declaring import check
from simulmask.decoding.needs import checked_needs
from simulmask.decoding.settings import Settings
from simulmask.errors import InputError
from simulmask.hashing import digest
from simulmask.models.family import History
from simulmask.models.fingerprints import fingerprint, handed_files, part_fingerprints
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.loading import ModelCard, load_weights, without_weights
from simulmask.models.setup import Setup
from simulmask.nested import flatten
from simulmask.policies import Policy
from simulmask.runs.checkpoint import RECORD_FILE, TrainingRecord, read_training
from simulmask.runs.code import code_digests
from simulmask.runs.description import describe
from simulmask.runs.identity import Identity
from simulmask.runs.training_folder import TrainingFolder
from simulmask.tracking import track
from simulmask.training.examples import Examples
from simulmask.training.loop import Loop, Validation
from simulmask.training.losses import Loss, LossFunction, check_loss
from simulmask.training.masked_pass import require_trainable
from simulmask.training.methods import Method, training_setup
from simulmask.training.pairs import Pairs, in_languages
from simulmask.training.schedules import Schedule
from simulmask.training.trainer import check_adapter, training_arguments

_BATCH_SETTINGS = "data", "batch_size", "train.seed", "train.group_by_length"


@dataclass
class FineTuning:
    """What `fine_tune` and the command have in common: a config, and the objects that it names."""

    config: TrainConfig
    card: ModelCard
    task: Mapping[str, Any]  # keywords for a `Setup`
    corpus: Corpus
    held_out: Corpus | None
    method: Method
    schedule: Schedule
    loss: LossFunction
    policy: Policy
    inputs: Collection[Path]

    def __post_init__(self) -> None:
        config = self.config
        self.name, self.path = config.model.path, Path(config.output_dir).expanduser()
        self.digests: dict[str, str] = {}  # of what `config` cannot name
        self.described = describe(config.to_mapping(), self.digests)

    def run(self) -> None:
        options, overwrite = self.config.train, self.config.overwrite
        accept = self.config.data.accept
        self._check()
        folder, identity = TrainingFolder(self.path, self.inputs), self._identity()
        folder.check(identity, overwrite=overwrite)
        if folder.is_finished and not overwrite:
            print(f"{folder.path} is already trained with these settings")
            return

        setup = self._setup(None if overwrite else folder.latest_state())
        device = choose_device(self.config.device)
        dtype = choose_dtype(self.config.model.dtype, device)
        arguments = training_arguments(self.config, device, dtype)
        is_main = arguments.process_index == 0

        def examples(corpus: Corpus, context: int = 0) -> Examples:
            pairs = Pairs(corpus, setup, options.max_length)
            check_sides(pairs.corpus, setup.task.source, setup.task.target, accept)
            if is_main:
                print(f"{corpus.name}: {pairs.summary()}", flush=True)
            made = Examples(pairs, self.method, self.schedule, context)
            made.draw(0, "")  # a faulty schedule raises
            return made

        training, validation = examples(self.corpus, options.context or 0), None
        if self.held_out:
            policy = self.policy if options.validate_streaming else None
            validation = Validation(examples(self.held_out), policy, accept)
        loop = Loop(
            *(self.config, training, validation, arguments, folder, identity, self.loss),
            *(self._adapter, self._earlier_steps(identity)),
        )
        _check_prompts_differ(training.pairs)
        spacings = options.save_every, options.keep_best and options.validate_every
        steps = range(1, loop.dataset.steps)
        saved = {step for every in spacings if every for step in steps[every - 1 :: every]}
        folder.check_room(self.card.tokenizer, saved)
        model = self._load(setup, dtype, arguments)
        with folder.outputs.locked() if is_main else nullcontext():
            folder.check(identity, overwrite=overwrite)  # now that it cannot change
            wandb = self.config.wandb if is_main else TrackingOptions()
            with track(wandb, self.path, self.described) as log:
                loop.run(model, log)
        if is_main:
            print(f"Saved in {folder.path}: {self.method.name}, {setup.summary}")

    @property
    def _adapter(self) -> str | None:
        """One to go on with. Without `lora.rank` it is merged, and all weights are tuned."""
        return self.name if self.card.base and self.config.lora.rank else None

    def _earlier_steps(self, identity: Identity) -> int:
        """Those that the model has had on these very batches, which need not come again."""
        if not self.config.overwrite and (begun := read_training(self.path)):
            return int(begun.get("earlier_steps", 0))
        run = read_training(Path(self.name)) or {"settings": {}}
        if any(run["settings"].get(key) != identity.settings[key] for key in _BATCH_SETTINGS):
            return 0
        logged = (entry["step"] for entry in run.get("history", ()))
        steps = run.get("steps") or max(logged, default=0)
        return int(run.get("earlier_steps", 0) + steps)

    def _check(self) -> None:
        if self._adapter:
            check_adapter(self._adapter, self.config.lora)
            if self.card.record and self.card.record.load_in_4bit:
                lora = replace(self.config.lora, load_in_4bit=True)
                self.config = replace(self.config, lora=lora)
        if self.config.train.keep_best and not self.held_out:
            raise InputError("train.keep_best needs validation data")
        check_loss(self.loss)
        check("method", self.method, Method)
        check("schedule", self.schedule, Schedule)
        check("policy", self.policy, Policy)
        for corpus in filter(None, (self.corpus, self.held_out)):
            if self.schedule.needs_alignments != (corpus.alignments is not None):
                raise InputError("schedule=alignment and data.alignment go together")
        for tuned in map(Path, filter(None, (self.name, self.card.base))):
            if tuned.is_dir() and tuned.resolve().is_relative_to(self.path.resolve()):
                raise InputError("output_dir holds the model to be tuned: choose another")

    def _identity(self) -> Identity:
        config, wording = self.described, self.task["prompt"]
        free = (*TrainConfig.free_settings(), "policy", "data")
        free += ("loss",) if type(self.loss) is Loss else ()  # the default is not recorded
        free += () if self.config.decision.label else ("decision",)
        digests = {"the model": fingerprint(self.name)} | part_fingerprints(self.name, self.card)
        digests |= code_digests([config[key] for key in ("method", "schedule", "loss")])
        if wording.field_names:
            digests["the prompt's fields"] = self.corpus.fields_digest(wording.field_names)
        if wording.examples:
            digests["the prompt's examples"] = digest(map(str, wording.examples))
        if self.config.train.context:
            digests["the documents"] = digest(self.corpus.docids or ())
        settings = flatten(config, without=free) | {"data": self.corpus.digest()}
        if self.config.train.keep_best and self.held_out:  # validation then decides the result
            settings["train.validate_every"] = self.config.train.validate_every
            settings["data.validation"] = self.held_out.digest()
            settings |= flatten({"policy": describe(self.policy, digests)})
            digests |= handed_files(self.card, self.policy)
        return Identity(settings, digests | dict(self.digests), flatten(TrainConfig.defaults()))

    def _setup(self, state: Path | None) -> Setup:
        require_trainable(self.card.config)
        setup = training_setup(self.card, self.method, **{**self.task, **self._languages()})
        if self.config.train.context:
            setup = setup.amended(history=History.KEPT)
        if state:
            begun = TrainingRecord.read(state / RECORD_FILE)
            setup = setup.amended(
                edition=begun.prompt_edition, prompt=begun.prompt, history=History(begun.history)
            )
        checked_needs(Settings(policy=self.policy), setup)  # or validation would, at the end
        depth = setup.family.decoder_layers(self.card.config)
        for layer in getattr(self.loss, "hidden_layers", ()):
            check("a loss's hidden layer", layer, int, least=-depth - 1, most=depth)
        self.config.decision.layer_among(depth)
        return setup

    def _languages(self) -> dict[str, str | None]:
        """The checkpoint's default pair: the run's if some row has it, else the first row's."""
        keys, rows = ("source_lang", "target_lang"), self.corpus.languages or [("", "")]
        named = [self.task[key] or code for key, code in zip(keys, rows[0], strict=True)]
        sides = self.card.languages(*(code or None for code in named))
        pairs = self.corpus.with_default_languages(*sides).languages or [("", "")]
        own = tuple(side.code for side in sides)
        return dict(zip(keys, own if {own, ("", "")} & {*pairs} else pairs[0], strict=True))

    def _load(
        self, setup: Setup, dtype: torch.dtype, arguments: TrainingArguments
    ) -> PreTrainedModel:
        lora, sharding = self.config.lora, self.config.parallel.get("fsdp") or {}
        dtype = dtype if lora.rank else torch.float32  # weights that learn need the precision
        is_handed_out = sharding.get("cpu_ram_efficient_loading") and not lora.load_in_4bit
        if is_handed_out and arguments.process_index:
            return without_weights(setup.card, dtype)
        weights = "4bit" if lora.load_in_4bit else "stock"
        place = "cpu" if is_handed_out else arguments.device
        name, card = self.name, setup.card
        if self._adapter and card.base:
            name, card = card.base, replace(card, base=None)
        return load_weights(name, card, device=place, dtype=dtype, weights=weights)


def _check_prompts_differ(pairs: Pairs) -> None:
    targets: dict[tuple[str, str], str] = {}
    for source, target in pairs.language_pairs:
        opening = in_languages(pairs.setup, source, target).layout.prompt_text.opening
        other = targets.setdefault((source, opening), target)
        if other != target and not pairs.setup.task.wording.field_names:
            raise InputError(
                f"the prompt is the same for {other} and {target}: put {{target_lang}} in it"
            )
