"""simulmask train"""

from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.schema import TrainConfig
from simulmask.data.corpus import Corpus
from simulmask.data.identity import Identity, code_digests, digest, flatten
from simulmask.errors import InputError, require_count
from simulmask.policies import Policy
from simulmask.tracking import TrackingOptions, track

# They leave the trained weights as they are, so a resumed run may change them.
_FREE_SETTINGS = (
    *("output_dir", "overwrite", "device", "wandb.", "parallel.", "policy.", "model.preset."),
    *("model.override", "model.device_map"),
    *("data.", "train.accumulation", "train.gradient_checkpointing"),
    *("train.log_every", "train.save_every", "train.validate_every"),
)


def run(settings: DictConfig) -> None:
    config = cast(TrainConfig, OmegaConf.to_object(settings))
    build.check_languages(config)
    require_count("batch_size", config.batch_size)
    if config.model.device_map:
        raise InputError("model.device_map is for decoding: train with parallel=fsdp")
    policy = build.component("policy", config.policy, Policy)
    corpus, validation_corpus = _read_corpora(config)

    import torch

    from simulmask.decoding.settings import Settings, attention_layer
    from simulmask.models.checkpoint import RECORD_FILE, TrainingRecord
    from simulmask.models.hardware import choose_device, choose_dtype
    from simulmask.models.loading import (
        fingerprint,
        load_weights,
        part_fingerprints,
        without_weights,
    )
    from simulmask.models.setup import Setup
    from simulmask.training.examples import Examples, RunDataset
    from simulmask.training.fine_tuning import FineTuning, Validation
    from simulmask.training.folder import TrainingFolder
    from simulmask.training.masked_pass import require_trainable
    from simulmask.training.methods import Method
    from simulmask.training.pairs import Pairs
    from simulmask.training.schedules import Schedule
    from simulmask.training.trainer import training_arguments

    method = build.component("method", config.method, Method)
    schedule = build.component("schedule", config.schedule, Schedule)
    if schedule.needs_alignments != (corpus.alignments is not None):
        raise InputError("schedule=alignment and data.alignment go together")
    name = build.model_name(config.model)
    card = build.card(config.model)
    folder = TrainingFolder(Path(config.output_dir).expanduser(), build.named_files(config))
    for tuned in map(Path, filter(None, (name, card.base))):
        if tuned.is_dir() and tuned.resolve().is_relative_to(folder.path.resolve()):
            raise InputError("output_dir holds the model to be tuned: choose another")
    wording, filled_in = build.task(config)["prompt"], {}
    if wording.field_names:
        filled_in["the prompt's fields"] = corpus.fields_digest(wording.field_names)
    if wording.examples:
        filled_in["the prompt's examples"] = digest(map(str, wording.examples))
    identity = Identity(
        flatten(asdict(config), without=_FREE_SETTINGS) | {"data": corpus.digest()},
        {"the model": fingerprint(name)}
        | part_fingerprints(name, card)
        | code_digests([config.method, config.schedule])
        | filled_in,
    )
    folder.check(identity, overwrite=config.overwrite)
    if folder.is_finished and not config.overwrite:
        print(f"{folder.path} is already trained with these settings")
        return

    if card.base and config.lora.rank:
        raise InputError("this model is a LoRA adapter: tune all its weights, or adapt its base")
    require_trainable(card.config)
    setup = Setup.for_training(card, method, **build.task(config))
    if (state := folder.latest_state()) and not config.overwrite:
        begun = TrainingRecord.read(state / RECORD_FILE)
        setup = setup.prompted(begun.prompt_edition, begun.prompt)
    attention_layer(Settings(policy=policy), setup)  # or validation would find out at the end
    device = choose_device(config.device)
    dtype = choose_dtype(config.model.dtype, device)
    arguments = training_arguments(
        config.train, config.batch_size, device, dtype, config.parallel.get("fsdp")
    )
    is_main = arguments.process_index == 0

    def examples(corpus: Corpus) -> Examples:
        pairs = Pairs(corpus, setup, config.train.max_length)
        if is_main:
            build.warn_of_doubts(corpus, setup)
            print(f"{corpus.name}: {pairs.summary()}", flush=True)
        return Examples(pairs, method, schedule)

    job = FineTuning(
        examples=examples(corpus),
        validation=Validation(examples(validation_corpus), policy) if validation_corpus else None,
        batch_size=config.batch_size,
        options=config.train,
        lora=config.lora,
        arguments=arguments,
        folder=folder,
        identity=identity,
    )
    steps, every = (
        RunDataset(job.examples, config.batch_size, config.train).steps,
        config.train.save_every,
    )
    folder.check_room(card.tokenizer, range(every, steps, every))
    dtype = dtype if config.lora.rank else torch.float32  # weights that learn need the precision
    sharding = config.parallel.get("fsdp") or {}
    is_handed_out = sharding.get("cpu_ram_efficient_loading") and not config.lora.load_in_4bit
    if is_handed_out and not is_main:
        model = without_weights(setup.card, dtype)
    else:
        weights = "4bit" if config.lora.load_in_4bit else "stock"
        place = "cpu" if is_handed_out else arguments.device
        model = load_weights(name, setup.card, device=place, dtype=dtype, weights=weights)
    tracking = config.wandb if is_main else TrackingOptions()
    with folder.outputs.locked() if is_main else nullcontext():
        folder.check(identity, overwrite=config.overwrite)  # now that it cannot change
        with track(tracking, folder.path, asdict(config)) as tracker:
            job.run(model, tracker, overwrite=config.overwrite)
    if is_main:
        print(f"Saved in {folder.path}: {method.name}, {setup.summary}")


def _read_corpora(config: TrainConfig) -> tuple[Corpus, Corpus | None]:
    data, languages = config.data, partial(build.languages, config)
    corpus = (
        data.read(languages, split="train", alignment=data.alignment) if data.is_given else None
    )
    if not (corpus and corpus.references):
        raise InputError("training needs data.source and data.reference, or a corpus with both")
    if data.validation_split and not data.dataset:
        raise InputError("data.validation_split needs a data.dataset")
    if data.validation_reference and not data.validation_source:
        raise InputError("data.validation_reference needs a data.validation_source")
    held_out = replace(
        data,
        source=data.validation_source,
        reference=data.validation_reference,
        test_set=data.validation_test_set,
        dataset=data.dataset if data.validation_split else None,
        subset=data.subset if data.validation_split else None,
        split=data.validation_split,
        limit=data.validation_limit,
    )
    if not held_out.is_given:
        return corpus, None
    if bool(data.alignment) != bool(data.validation_alignment):
        raise InputError("data.alignment and data.validation_alignment go together")
    return corpus, held_out.read(languages, alignment=data.validation_alignment)
