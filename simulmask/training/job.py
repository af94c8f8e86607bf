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
from simulmask.runs.checkpoint import RECORD_FILE, UNTUNED, TrainingRecord, read_training
from simulmask.runs.code import code_digests
from simulmask.runs.description import describe
from simulmask.runs.identity import Identity
from simulmask.runs.training_folder import TEACHER_FOLDER, TrainingFolder
from simulmask.tracking import track
from simulmask.training.examples import Examples
from simulmask.training.learners import Learners
from simulmask.training.loop import Loop
from simulmask.training.losses import Loss
from simulmask.training.material import Material
from simulmask.training.methods import training_setup
from simulmask.training.trainer import check_adapter, training_arguments
from simulmask.training.validation import Validation

_BATCH_SETTINGS = "data", "batch_size", "train.seed", "train.group_by_length"


@dataclass
class FineTuning:
    """What `fine_tune` and the command have in common: a config, and the objects that it names."""

    config: TrainConfig
    card: ModelCard
    task: Mapping[str, Any]  # keywords for a `Setup`
    material: Material
    learners: Learners
    inputs: Collection[Path]

    def __post_init__(self) -> None:
        config = self.config
        self.name, self.path = config.model.path, Path(config.output_dir).expanduser()
        self.digests: dict[str, str] = {}  # of what `config` cannot name
        self.described = describe(config.to_mapping(), self.digests)

    def run(self) -> None:
        options, overwrite = self.config.train, self.config.overwrite
        accept, learners = self.config.data.accept, self.learners
        self._check()
        learners.own.load(self.card.file)
        folder, identity = TrainingFolder(self.path, self.inputs), self._identity()
        folder.check(identity, overwrite=overwrite)
        if not self.material.teacher and self._is_done(folder):
            return

        setup = self._setup(None if overwrite else folder.latest_state())
        device = choose_device(self.config.device)
        dtype = choose_dtype(self.config.model.dtype, device)
        arguments = training_arguments(self.config, device, dtype)
        is_main = arguments.process_index == 0
        material = self.material.completed(setup, self.path / TEACHER_FOLDER)
        if self.material.teacher:
            targets = {"the teacher's translations": material.corpus.digest()}
            identity = replace(identity, digests={**identity.digests, **targets})
            folder.check(identity, overwrite=overwrite)
            if self._is_done(folder):
                return

        def examples(corpus: Corpus, context: int = 0) -> Examples:
            made = material.examples(corpus, setup, context)
            if is_main:
                print(f"{corpus.name}: {made.pairs.summary()}", flush=True)
            return made

        training, validation = examples(material.corpus, options.context or 0), None
        if material.held_out:
            policy = learners.policy if options.validate_streaming else None
            validation = Validation(examples(material.held_out), policy, accept)
        loop = Loop(
            *(self.config, training, validation, arguments, folder, identity, learners),
            *(self._method_name, self._adapter, self._earlier_steps(identity)),
        )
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
            print(f"Saved in {folder.path}: {self._method_name}, {setup.summary}")

    def _is_done(self, folder: TrainingFolder) -> bool:
        if is_done := folder.is_finished and not self.config.overwrite:
            print(f"{folder.path} is already trained with these settings")
            self.learners.own.load_from(folder.path)  # as after training
        return is_done

    @property
    def _method_name(self) -> str:
        if not self.learners.runs_as_it_is:
            return self.material.method.name
        return self.card.record.method if self.card.record else UNTUNED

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
        self.learners.check()
        self.material.check(self.learners)
        for tuned in map(Path, filter(None, (self.name, self.card.base))):
            if tuned.is_dir() and tuned.resolve().is_relative_to(self.path.resolve()):
                raise InputError("output_dir holds the model to be tuned: choose another")

    def _identity(self) -> Identity:
        config, wording = self.described, self.task["prompt"]
        free = (*TrainConfig.free_settings(), "policy", "data")
        free += ("loss",) if type(self.learners.loss) is Loss else ()  # the default is not recorded
        free += () if self.config.decision.label else ("decision",)
        digests = {"the model": fingerprint(self.name)} | part_fingerprints(self.name, self.card)
        digests |= code_digests([config[key] for key in ("method", "schedule", "loss", "reward")])
        if self.learners.uses_policy:  # its weights are stored with the run
            free = tuple(key for key in free if key != "policy")
            digests |= code_digests(config["policy"])
        if wording.field_names:
            digests["the prompt's fields"] = self.material.corpus.fields_digest(wording.field_names)
        if wording.examples:
            digests["the prompt's examples"] = digest(map(str, wording.examples))
        if self.config.train.context:
            digests["the documents"] = digest(self.material.corpus.docids or ())
        settings = flatten(config, without=free) | {"data": self.material.corpus.digest()}
        settings |= {"data.turns": turns} if (turns := self.config.data.turns) else {}
        if self.config.train.keep_best and self.material.held_out:  # it then decides the result
            settings["train.validate_every"] = self.config.train.validate_every
            settings["data.validation"] = self.material.held_out.digest()
            if not self.learners.uses_policy:
                settings |= flatten({"policy": describe(self.learners.policy, digests)})
                digests |= handed_files(self.card, self.learners.policy)
        return Identity(settings, digests | dict(self.digests), flatten(TrainConfig.defaults()))

    def _setup(self, state: Path | None) -> Setup:
        options, learners = self.config.train, self.learners
        asked = {**self.task, **self._languages()}
        if self.card.admission.family.hears:
            raise InputError("training needs a model that reads text")
        if learners.runs_as_it_is:
            setup = Setup.resolve(self.card, **asked)
        else:
            setup = training_setup(self.card, self.material.method, **asked)
            setup = setup.amended(
                marks_turns=bool(self.config.data.turns and self.material.method.turns)
            )
            if options.end_marker is not None:
                setup = setup.amended(marks_end=options.end_marker)
            if options.context:
                setup = setup.amended(history=History.KEPT)
        if state:
            begun = TrainingRecord.read(state / RECORD_FILE)
            setup = setup.amended(
                edition=begun.prompt_edition,
                prompt=begun.prompt,
                history=History(begun.history),
                marks_end=begun.marks_end,
            )
        checked_needs(Settings(policy=learners.policy), setup)  # or validation would, at the end
        depth = setup.decoder_layers
        for layer in getattr(self.learners.loss, "hidden_layers", ()):
            check("a loss's hidden layer", layer, int, least=-depth - 1, most=depth)
        check("decision.layer", self.config.decision.layer or 0, int, most=depth)
        return setup

    def _languages(self) -> dict[str, str | None]:
        """The checkpoint's default pair: the run's if some row has it, else the first row's."""
        keys, rows = ("source_lang", "target_lang"), self.material.corpus.languages or [("", "")]
        named = [self.task[key] or code for key, code in zip(keys, rows[0], strict=True)]
        sides = self.card.languages(*(code or None for code in named))
        pairs = self.material.corpus.with_default_languages(*sides).languages or [("", "")]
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
