"""simulmask train"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from simulmask.cli import build
from simulmask.cli.overrides import quoted
from simulmask.cli.training_data import read_corpora
from simulmask.config.commands import EvalConfig, TrainConfig
from simulmask.corpora.options import listed
from simulmask.errors import InputError
from simulmask.policies import Policy


def run(config: TrainConfig) -> None:
    if config.model.device_map:
        raise InputError("model.device_map is for decoding: train with parallel=fsdp")
    policy = build.component("policy", config.policy, Policy)
    corpus, held_out = read_corpora(config)
    folder = Path(config.output_dir).expanduser()
    evaluations = [_evaluation(line, folder, config) for line in listed(config.then)]

    from simulmask.models.hardware import TRAINING_SPARE_BYTES, keep_freed_memory
    from simulmask.training.job import FineTuning
    from simulmask.training.methods import Method
    from simulmask.training.schedules import Schedule

    keep_freed_memory(TRAINING_SPARE_BYTES)
    method = build.component("method", config.method, Method)
    schedule = build.component("schedule", config.schedule, Schedule)
    parts = method, schedule, build.function("loss", config.loss), policy
    card, task, inputs = build.card(config.model), build.task(config), build.named_files(config)
    FineTuning(config, card, task, corpus, held_out, *parts, inputs).run()
    if os.environ.get("RANK", "0") == "0":
        _evaluate(evaluations)


def _evaluation(line: str, checkpoint: Path, config: TrainConfig) -> list[str]:
    """The arguments of the sweep that a line of `then` asks for. Slips in it are refused now."""
    try:
        typed = shlex.split(line)
    except ValueError as error:
        raise InputError(f"then: {error}") from None
    if owned := {"model", "model.name", "output_dir"} & {
        argument.partition("=")[0] for argument in typed
    }:
        raise InputError(
            f"then evaluates the checkpoint into its own folder: leave out {min(owned)}"
        )
    sources = HydraConfig.get().runtime.config_sources
    flags = [
        f"--config-dir={source.path}" for source in sources if source.provider == "command-line"
    ]
    known = EvalConfig.defaults().keys() | {"experiment", "launcher", "hydra"}
    for argument in typed:
        key = argument.partition("=")[0]
        if "=" not in argument or not (key[0] in "+~" or key.partition(".")[0] in known):
            raise InputError(f"then takes the settings of eval, as KEY=VALUE; not {argument!r}")
    own = {"model.name": checkpoint, "output_dir": checkpoint / "eval", "device": config.device}
    settings = [
        f"{key}={quoted(str(value))}" for key, value in own.items() if f"{key}=" not in line
    ]
    return ["eval", "-m", *flags, *settings, *["overwrite=true"] * config.overwrite, *typed]


def _evaluate(commands: list[list[str]]) -> None:
    """Each in a process of its own, which is no rank of the training's."""
    alone = {key: value for key, value in os.environ.items() if key not in ("RANK", "WORLD_SIZE")}
    for arguments in commands:
        if subprocess.run([sys.executable, "-m", "simulmask", *arguments], env=alone).returncode:
            raise InputError("the checkpoint is saved, but its evaluation failed")
