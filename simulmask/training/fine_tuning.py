"""Training from Python."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from simulmask.config.commands import TrainConfig
from simulmask.config.task import ModelConfig, PromptConfig
from simulmask.config.training import TrainingData, TrainOptions
from simulmask.corpora.corpus import Corpus, Texts
from simulmask.corpora.doubts import check_in_step
from simulmask.declaring import takes
from simulmask.errors import InputError
from simulmask.models.loading import (
    ModelCard,
)
from simulmask.policies import Policy, WaitK
from simulmask.runs.checkpoint import read_training
from simulmask.text.prompt import Wording
from simulmask.training.job import FineTuning
from simulmask.training.learners import Learners
from simulmask.training.losses import CROSS_ENTROPY, LossFunction
from simulmask.training.material import Material
from simulmask.training.methods import METHODS, Method
from simulmask.training.rewards import Reward
from simulmask.training.schedules import Schedule, WaitKSchedule
from simulmask.training.teaching import teach
from simulmask.translator import Translator
from simulmask.warning import collecting_warnings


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


@collecting_warnings()
@takes(TrainOptions, TrainConfig, but=("train", "data", "parallel", "then"))
def fine_tune(
    model: str | Path | Checkpoint,
    sources: Texts,
    references: Texts | None = None,
    *,
    output_dir: str | Path,
    prompt: Wording | None = None,
    columns: Mapping[str, Sequence[Any]] | None = None,
    method: Method | str = "simulmask",
    schedule: Schedule | None = None,
    loss: LossFunction = CROSS_ENTROPY,
    reward: Reward | None = None,
    teacher: Translator | str | Path | Checkpoint | None = None,
    turns: str | None = None,
    alignments: Texts | None = None,
    docids: Texts | None = None,
    weights: Sequence[float] | None = None,
    validation: Sequence[Any] | None = None,
    policy: Policy | None = None,
    dtype: str = ModelConfig.dtype,
    trust_remote_code: bool = False,
    accept: Sequence[str] = (),
    **settings: Any,
) -> Checkpoint:
    """Train a model for streaming, as `simulmask train` does.

    The same call resumes a run that was cut short, and does nothing to one that is finished.

    Args:
        model: a hub id or a folder. From a checkpoint or an adapter, training goes on.
        sources, references, alignments, docids: lists of texts, or files with one on each line.
        weights: how often each pair is drawn, against the others.
        columns: per name, a value for each pair. They become its `fields`, but
            `source_lang` and `target_lang` its languages.
        method: a `Method`, or `simulmask`, `offline`, `prefix` or `conversational`.
        schedule: by default wait-3.
        loss: a `Loss`, or a function of a `Batch`.
        reward: a function of an `Output`, to optimise in place of the loss.
        teacher: writes the targets: a `Translator`, with its policy and search; or a model, or
            "self", which then translates offline.
        turns: a text that parts each source and reference into turns.
        validation: sources and references, then alignments and columns if they are needed.
        policy: for streaming those, and under a reward; by default wait-3. One with weights learns.
        accept: the doubts about the data that are meant, as `data.accept`.
        **settings: those of the command. `lora`, `decision` and `wandb` are mappings, and
            those of `train`, such as `max_steps` and `learning_rate`, stand by themselves.
    """
    if isinstance(method, str):
        if method not in METHODS:
            raise InputError(f"method must be a Method, or one of {', '.join(METHODS)}")
        method = METHODS[method]()
    name, prompt = os.path.expanduser(model), prompt or Wording()
    # Its own run folder knows the rest of a teacher.
    teacher_name = teacher.config.model.name if isinstance(teacher, Translator) else teacher
    config = TrainConfig(
        model=ModelConfig(name=name, dtype=dtype, trust_remote_code=trust_remote_code),
        prompt=PromptConfig.of(prompt),
        method=method,
        schedule=schedule or WaitKSchedule(),
        loss=loss,
        reward=reward,
        teacher=None if teacher is None else str(teacher_name),
        policy=policy if isinstance(policy, nn.Module) else reward and (policy or WaitK()),
        data=TrainingData(accept=accept, turns=turns),
        output_dir=str(output_dir),
        train=TrainOptions(**TrainOptions.take_from(settings)),
        **{key: value for key, value in settings.items() if value is not None},
    )
    corpus = Corpus.of(sources, references, alignments, columns).with_columns(docids, weights)
    held_out = Corpus.of(*validation) if validation else None
    for given in filter(None, (corpus, held_out)):
        check_in_step(given, config.data.accept)
    texts = sources, references, alignments, docids, *(validation or ())
    files = [Path(file).expanduser() for file in texts if isinstance(file, str | Path)]
    card = ModelCard.load(name, **config.model.card_options)
    teaching = None if teacher is None else partial(teach, teacher, config)
    job = FineTuning(
        *(config, card, config.setup_keywords | {"prompt": prompt}),
        Material(config, corpus, held_out, method, config.schedule, teaching),
        Learners(config, loss, reward, policy or WaitK(), card.file),
        files,
    )
    job.run()
    return Checkpoint(job.path)
