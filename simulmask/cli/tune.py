"""simulmask tune"""

import inspect
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulmask.cli import build, tuned_config
from simulmask.cli.eval import prepare
from simulmask.config.commands import EvalConfig, TuneConfig
from simulmask.config.decoding import DecodingConfig
from simulmask.errors import InputError
from simulmask.nested import flatten
from simulmask.policies import Policy
from simulmask.runs.outputs import OutputFolder
from simulmask.runs.run import Run
from simulmask.scoring.latency import DOCUMENT_METRICS
from simulmask.scoring.metrics import name_of
from simulmask.scoring.quality import QUALITY_METRICS
from simulmask.warning import collecting_warnings, warn

if TYPE_CHECKING:
    from simulmask.evaluation.run import Evaluation
    from simulmask.evaluation.tuning import Tuning


def run(config: TuneConfig) -> None:
    own_metrics = list(map(name_of, build.metrics(config.metrics)))
    config.check_metrics(own_metrics + ["COMET"] * bool(config.comet.model))
    policy = build.check_settings(config)
    key, values, first = config.candidates(policy, _variable(config, policy))
    for value in values[:2] + values[-1:]:  # the second may be the first that is not whole
        build.check_settings(_varied(config, key, value))
    if config.batch_size > 1 and any(name.endswith("_CA_ms") for name in config.budget):
        warn("_CA_ms counts the computing of a whole batch: for one speaker, add batch_size=1")
    folder = Path(config.output_dir).expanduser()
    OutputFolder(folder, tuned_config.OWNER).check(tuned_config.FILES)

    from simulmask.evaluation.tuning import Tuning

    jobs: dict[float, Evaluation] = {}
    wandb = replace(config.wandb, group=config.wandb.group or folder.resolve().name)

    @collecting_warnings()  # each trial stores its own
    def trial(value: float, name: str) -> Run:
        varied = replace(_varied(config, key, value), output_dir=str(folder / name), wandb=wandb)
        job = jobs[value] = prepare(varied)
        _check_measurable(config, job)
        finished = job.run(partial(build.translator, job.config))
        if job.ranks.leads:
            job.tell_of_failures(finished)
        return finished

    (tuning := Tuning(config, key)).search(values, first, trial)
    if next(iter(jobs.values())).ranks.leads:
        _print_trials(tuning)
        job = jobs[value := tuning.choose()]
        print(verdict := f"Best: {key}={value}, with {tuning.describe(value)}")
        conf = shlex.quote(str(tuned_config.write(job.path.parent, job.described, verdict)))
        print(f"For eval, translate and serve: --config-dir {conf} experiment=tuned")
        print(f"For simulstream: {job.path.parent / tuned_config.PROCESSOR}")


def _variable(config: TuneConfig, policy: Policy) -> dict[str, Any]:
    """The settings that decide the output, with a policy's arguments that were left to default."""
    arguments = inspect.signature(type(policy)).parameters.items()
    defaults = {name: None if own.default is own.empty else own.default for name, own in arguments}
    given = DecodingConfig.take_from(config.to_mapping())
    return flatten({"policy": defaults}) | flatten(given, without=(*config.free_settings(),))


def _varied(config: TuneConfig, key: str, value: float) -> EvalConfig:
    def with_value(section: dict[str, Any], name: str, *inner: str) -> dict[str, Any]:
        return section | {name: with_value(section[name], *inner) if inner else value}

    return EvalConfig.parse(with_value(config.to_mapping(), *key.split(".")))


def _check_measurable(config: TuneConfig, job: "Evaluation") -> None:
    corpus, is_speech = job.corpus, job.corpus.is_speech
    if config.quality in QUALITY_METRICS and not (corpus.references or corpus.segments):
        raise InputError(f"quality={config.quality} needs a data.reference")
    for name in config.budget:
        if name.partition("_")[0] in DOCUMENT_METRICS and job.segmenter.keeps_lines:
            raise InputError(f"budget.{name} is for whole talks, under segment=auto")
        if name.endswith("_CA") and not is_speech:
            raise InputError(f"budget.{name} is for speech: for text, use {name}_ms")
        if name.endswith("_ms") and is_speech:
            raise InputError(f"budget.{name} is for text: for speech, use {name[:-3]}")
        if name.endswith("_ms") and not (config.source_rate or corpus.timestamps):
            raise InputError(f"budget.{name} needs a source_rate, or a source with times")
        if name == "ATD" and is_speech:
            raise InputError("budget.ATD is for text")


def _print_trials(tuning: "Tuning") -> None:
    metrics = [tuning.options.quality, *tuning.options.budget]
    rows = [[tuning.setting, *metrics, ""]]
    for value in sorted(tuning.runs):
        note = "" if tuning.outcome(value).fits else "over the budget"
        rows.append([str(value), *(tuning.figure(value, name) for name in metrics), note])
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    print("", *("".join(map(str.rjust, row, widths)).rstrip() for row in rows), "", sep="\n")
