"""The `train`, `decision`, `lora` and training's `data` settings."""

from typing import Any

from simulmask.corpora.options import DataOptions
from simulmask.declaring import Config, OneOrMore, setting
from simulmask.errors import InputError

LR_SCHEDULES = ("linear", "cosine", "inverse_sqrt", "constant_with_warmup")
VALIDATION_SCORES = {"loss": -1, "BLEU": 1, "chrF": 1}  # the direction in which each is better
LABELS = ("regret", "change", "divergence")


class TrainOptions(Config, prefix="train."):
    learning_rate: float = setting(2e-4, "AdamW's, at its peak", above=0)
    lr_schedule: str = setting("linear", "after the warm-up", among=LR_SCHEDULES)
    warmup: float = setting(0.03, "a share of the steps", least=0, below=1)
    weight_decay: float = setting(0.0, least=0)
    max_grad_norm: float = setting(1.0, "gradients are clipped to it", above=0)
    epochs: float = setting(1.0, "passes over the corpus", above=0)
    max_steps: int | None = setting(None, "in place of epochs", least=1)
    accumulation: int = setting(1, "splits a batch into so many passes", free=True, least=1)
    gradient_checkpointing: bool = setting(False, "trades time for memory", free=True)
    group_by_length: bool = setting(True, "pairs of like length share a batch")
    max_length: int = setting(512, "in tokens, prompt included; longer pairs are skipped", least=1)
    seed: int = setting(0, "of the order, the schedule and the adapters", least=0)
    log_every: int = setting(10, "in steps", free=True, least=1)
    save_every: int = setting(50, "in steps", free=True, least=1)
    validate_every: int | None = setting(None, "in steps; null: at the end", free=True, least=1)
    validate_streaming: bool = setting(True, "false: validation gives the loss alone", free=True)
    keep_best: str | None = setting(None, "keeps the best step", among=(*VALIDATION_SCORES,))
    patience: int | None = setting(None, "it stops after so many worse validations", least=1)
    context: int | None = setting(None, "how many earlier sentences stay in view", least=0)
    end_marker: bool | None = setting(None, "marks the source's end; null: as the method says")
    dropout: bool = setting(True, "false turns the model's dropout off")
    freeze: str | None = setting(None, "what stays as it is", among=("translator", "policy"))
    rollouts: int = setting(16, "translations sampled per sentence under a reward", least=2)
    own_learning_rate: float | None = setting(None, "for the weights of a loss or policy", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep_best not in (None, "loss") and not self.validate_streaming:
            raise InputError(f"train.keep_best={self.keep_best} needs train.validate_streaming")
        if self.keep_best and not self.validate_every:
            raise InputError("train.keep_best needs train.validate_every")
        if self.patience and not self.keep_best:
            raise InputError("train.patience needs train.keep_best, the score that has to improve")


class DecisionOptions(Config, prefix="decision."):
    label: str | None = setting(None, "null: learn no READ/WRITE decision", among=LABELS)
    sentences: int = setting(1200, "of the training data, whose drafts it learns from", least=1)
    layer: int | None = setting(None, "whose state it reads; null: five sixths up", least=0)
    haste: float = setting(0.0, "how much more risk each word of lag excuses", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        chosen = self.layer, self.sentences, self.haste
        if not self.label and chosen != (None, DecisionOptions.sentences, DecisionOptions.haste):
            raise InputError("the decision settings need a decision.label")


class LoraOptions(Config, prefix="lora."):
    rank: int | None = setting(None, "null: train all weights", least=1)
    alpha: int | None = setting(None, "null: twice the rank")
    dropout: float = setting(0.0, "within the adapters", least=0, below=1)
    modules: list[str] = setting(list, "empty: every linear layer but the head")
    load_in_4bit: bool = setting(False, "quantise the base, as QLoRA does")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.rank and (self.alpha or self.dropout or self.modules or self.load_in_4bit):
            raise InputError("the lora settings need a lora.rank")


class TrainingData(DataOptions):
    mix: Any = setting(None, "several corpora: each these settings, its languages and a weight")
    docids: str | None = setting(None, "a line per pair; context stays within a document")
    alignment: str | None = setting(None, "a Pharaoh line per pair")
    turns: str | None = setting(None, "a text, such as '|', that parts both sides into turns")
    validation_source: str | None = setting(None, "these are as for the training data")
    validation_reference: OneOrMore = setting()
    validation_split: str | None = setting()
    validation_test_set: str | None = setting()
    validation_alignment: str | None = setting()
    validation_limit: int | None = setting(least=1)

    @property
    def turn_mark(self) -> str | None:
        return self.turns
