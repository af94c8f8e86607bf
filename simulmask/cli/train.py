"""simulmask train"""

import os
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from simulmask.cli import build
from simulmask.cli.overrides import quoted
from simulmask.cli.teacher import teach, teacher_config
from simulmask.cli.training_data import read_corpora
from simulmask.config.commands import EvalConfig, TrainConfig
from simulmask.corpora.options import listed
from simulmask.errors import InputError
from simulmask.policies import Policy


def run(config: TrainConfig) -> None:
    if config.model.device_map:
        raise InputError("model.device_map is for decoding: train with parallel=fsdp")
    build.component("policy", config.policy, Policy)  # it is refused before torch loads
    teacher = None if config.teacher is None else partial(teach, teacher_config(config))
    corpus, held_out = read_corpora(config)
    folder = Path(config.output_dir).expanduser()
    evaluations = [_evaluation(line, folder, config) for line in listed(config.then)]

    from transformers import set_seed

    from simulmask.models.hardware import TRAINING_SPARE_BYTES, keep_few_shapes, keep_freed_memory
    from simulmask.training.job import FineTuning
    from simulmask.training.learners import Learners
    from simulmask.training.material import Material
    from simulmask.training.methods import Method
    from simulmask.training.schedules import Schedule

    keep_freed_memory(TRAINING_SPARE_BYTES)
    keep_few_shapes()
    method = build.component("method", config.method, Method)
    schedule = build.component("schedule", config.schedule, Schedule)
    set_seed(config.train.seed)  # a loss's or a policy's weights may start at random
    policy = build.component("policy", config.policy, Policy)
    reward = None if config.reward is None else build.function("reward", config.reward)
    loss = build.function("loss", config.loss)
    material = Material(config, corpus, held_out, method, schedule, teacher)
    card, task, inputs = build.card(config.model), build.task(config), build.named_files(config)
    learners = Learners(config, loss, reward, policy, card.file)
    FineTuning(config, card, task, material, learners, inputs).run()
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
