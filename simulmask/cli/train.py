"""simulmask train"""

import os
import shlex
import subprocess
import sys
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.overrides import quoted
from simulmask.cli.schema import EvalConfig, TrainConfig
from simulmask.data.corpus import Corpus
from simulmask.data.options import listed
from simulmask.errors import InputError, require_count
from simulmask.policies import Policy


def run(settings: DictConfig) -> None:
    config = cast(TrainConfig, OmegaConf.to_object(settings))
    build.check_languages(config)
    require_count("batch_size", config.batch_size)
    if config.model.device_map:
        raise InputError("model.device_map is for decoding: train with parallel=fsdp")
    policy = build.component("policy", config.policy, Policy)
    corpus, held_out = _read_corpora(config)
    folder = Path(config.output_dir).expanduser()
    evaluations = [_evaluation(line, folder, config) for line in listed(config.then)]

    from simulmask.training.fine_tuning import FineTuning
    from simulmask.training.methods import Method
    from simulmask.training.schedules import Schedule

    job = FineTuning(
        config=asdict(config),
        method=build.component("method", config.method, Method),
        schedule=build.component("schedule", config.schedule, Schedule),
        loss=build.function("loss", config.loss),
        policy=policy,
        name=build.model_name(config.model),
        card=build.card(config.model),
        task=build.task(config),
        corpus=corpus,
        held_out=held_out,
        options=config.train,
        lora=config.lora,
        path=folder,
        tracking=config.wandb,
        inputs=build.named_files(config),
    )
    job.run(overwrite=config.overwrite)
    if os.environ.get("RANK", "0") == "0":
        _evaluate(evaluations)


def _evaluation(line: str, checkpoint: Path, config: TrainConfig) -> list[str]:
    """The arguments of the sweep that a line of `then` asks for. Slips in it are refused now."""
    try:
        typed = shlex.split(line)
    except ValueError as error:
        raise InputError(f"then: {error}") from None
    if owned := {"model", "model.name", "output_dir"} & {one.partition("=")[0] for one in typed}:
        raise InputError(
            f"then evaluates the checkpoint into its own folder: leave out {min(owned)}"
        )
    sources = HydraConfig.get().runtime.config_sources
    flags = [f"--config-dir={one.path}" for one in sources if one.provider == "command-line"]
    known = {one.name for one in fields(EvalConfig)} | {"experiment", "launcher", "hydra"}
    for one in typed:
        key = one.partition("=")[0]
        if "=" not in one or not (key[0] in "+~" or key.partition(".")[0] in known):
            raise InputError(f"then takes the settings of eval, as KEY=VALUE; not {one!r}")
    own = {"model.name": checkpoint, "output_dir": checkpoint / "eval", "device": config.device}
    settings = [f"{key}={quoted(str(one))}" for key, one in own.items() if f"{key}=" not in line]
    return ["eval", "-m", *flags, *settings, *["overwrite=true"] * config.overwrite, *typed]


def _evaluate(commands: list[list[str]]) -> None:
    """Each in a process of its own, which is no rank of the training's."""
    alone = {key: one for key, one in os.environ.items() if key not in ("RANK", "WORLD_SIZE")}
    for arguments in commands:
        if subprocess.run([sys.executable, "-m", "simulmask", *arguments], env=alone).returncode:
            raise InputError("the checkpoint is saved, but its evaluation failed")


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
        start=0,
    )
    if not held_out.is_given:
        return corpus, None
    if bool(data.alignment) != bool(data.validation_alignment):
        raise InputError("data.alignment and data.validation_alignment go together")
    return corpus, held_out.read(languages, alignment=data.validation_alignment)
