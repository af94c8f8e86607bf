"""The `teacher` of `simulmask train`: a run of `eval` on the training sources."""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hydra import compose

from simulmask.cli import build
from simulmask.cli.composing import declare, parse
from simulmask.cli.overrides import quote_text_values, quoted
from simulmask.config.commands import EvalConfig, TrainConfig
from simulmask.corpora.corpus import Corpus
from simulmask.errors import InputError, first_line
from simulmask.runs.run import Run

if TYPE_CHECKING:
    from simulmask.models.setup import Setup

_OWNED = "data", "output_dir", "overwrite", "source_lang", "target_lang", "segment", "run"


def teacher_config(config: TrainConfig) -> EvalConfig:
    """`self`, a model's name, or settings of `eval`. By default it is the model itself, offline."""
    line = config.teacher or ""
    try:
        words = [word for word in (shlex.split(line) if "=" in line else [line]) if word != "self"]
        typed = [word if "=" in word else f"model.name={quoted(word)}" for word in words]
        keys = {word.partition("=")[0].lstrip("+") for word in typed}
        if owned := {key.partition(".")[0] for key in keys} & {*_OWNED}:
            raise InputError(f"leave out {min(owned)}, which is the training's")
        is_offline = not any(key.partition(".")[0] == "policy" for key in keys)
        arguments = quote_text_values([*["policy=offline"] * is_offline, *typed], EvalConfig)
        declare("eval")
        own: EvalConfig = parse("eval", compose("eval", arguments))
    except Exception as error:  # shlex's, Hydra's or ours
        raise InputError(f"teacher: {first_line(error)}") from error
    finally:
        declare("train")  # for a sweep's next job
    if not keys & {"model", "model.name"}:
        changed = (key.split(".")[1] for key in keys if key.startswith("model."))
        model = replace(config.model, **{name: getattr(own.model, name) for name in changed})
        own = replace(own, model=model)
    build.check_settings(own)
    device = own.device if "device" in keys else config.device
    return replace(own, device=device, data=replace(own.data, accept=config.data.accept))


def teach(config: EvalConfig, corpus: Corpus, pupil: "Setup", folder: Path, overwrite: bool) -> Run:
    from simulmask.evaluation.ranks import join_ranks
    from simulmask.evaluation.run import Evaluation

    config = replace(
        config,
        source_lang=pupil.task.source.code,
        target_lang=pupil.task.target.code,
        device=join_ranks().device(config.device),
        output_dir=str(folder),
        overwrite=overwrite,
    )
    setup, policy = build.setup(config, config.cache), build.check_settings(config)
    job = Evaluation(config, corpus, setup, build.segmenter(config), policy, [], [])
    try:
        return job.run(partial(build.translator, config))
    finally:
        build.forget_models()  # training needs the room
