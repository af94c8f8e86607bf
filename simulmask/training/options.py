"""The settings of a training run. No torch, so that the command can check them at once."""

from dataclasses import dataclass, field

from simulmask.errors import InputError, require_count, require_number

LR_SCHEDULES = ("linear", "cosine", "inverse_sqrt", "constant_with_warmup")
VALIDATION_SCORES = {"loss": -1, "BLEU": 1, "chrF": 1}  # the direction in which each is better
LABELS = ("regret", "change", "divergence")


@dataclass
class TrainOptions:
    learning_rate: float = 2e-4
    lr_schedule: str = "linear"
    warmup: float = 0.03  # share of the steps
    weight_decay: float = 0.0
    max_grad_norm: float = 1.0
    epochs: float = 1.0
    max_steps: int | None = None  # in place of epochs
    accumulation: int = 1  # passes that a process splits its share of a batch into
    gradient_checkpointing: bool = False
    group_by_length: bool = True
    max_length: int = 512  # tokens of prompt, source and target; longer pairs are skipped
    seed: int = 0
    log_every: int = 10
    save_every: int = 50
    validate_every: int | None = None  # None: at the end only
    validate_streaming: bool = True  # False: validation gives the loss alone
    keep_best: str | None = None  # a validation score; None: keep the last step
    patience: int | None = None  # validations without a better one, after which it stops
    context: int | None = None  # up to so many earlier sentences stay in view

    def __post_init__(self) -> None:
        counts = "max_steps", "accumulation", "max_length", "log_every", "save_every"
        for name in (*counts, "validate_every", "patience"):
            if (value := getattr(self, name)) is not None:
                require_count(f"train.{name}", value)
        require_count("train.seed", self.seed, least=0)
        for name in ("learning_rate", "epochs", "max_grad_norm"):
            require_number(f"train.{name}", getattr(self, name), above=0)
        require_number("train.warmup", self.warmup, least=0, below=1)
        require_number("train.weight_decay", self.weight_decay, least=0)
        if self.lr_schedule not in LR_SCHEDULES:
            raise InputError(f"train.lr_schedule must be one of {', '.join(LR_SCHEDULES)}")
        require_count("train.context", self.context or 0, least=0)
        if self.keep_best is not None:
            names = {name.lower(): name for name in VALIDATION_SCORES}
            if str(self.keep_best).lower() not in names:
                raise InputError(f"train.keep_best must be one of {', '.join(VALIDATION_SCORES)}")
            self.keep_best = names[self.keep_best.lower()]
            if self.keep_best != "loss" and not self.validate_streaming:
                raise InputError(f"train.keep_best={self.keep_best} needs train.validate_streaming")
            if not self.validate_every:
                raise InputError("train.keep_best needs train.validate_every")
        elif self.patience:
            raise InputError("train.patience needs train.keep_best, the score that has to improve")


@dataclass
class DecisionOptions:
    label: str | None = None  # None: learn no READ/WRITE decision
    sentences: int = 1200  # of the training data, from whose drafts it learns
    layer: int | None = None  # whose state it reads; None: five sixths of the way up

    def __post_init__(self) -> None:
        require_count("decision.sentences", self.sentences)
        require_count("decision.layer", self.layer or 0, least=0)
        if self.label is None:
            if self.layer is not None or self.sentences != DecisionOptions.sentences:
                raise InputError("the decision settings need a decision.label")
        elif self.label not in LABELS:
            raise InputError(f"decision.label must be one of {', '.join(LABELS)}")

    def layer_among(self, layers: int) -> int:
        require_number("decision.layer", self.layer or 0, most=layers)
        return -(-5 * layers // 6) if self.layer is None else self.layer


@dataclass
class LoraOptions:
    rank: int | None = None  # None: train all weights
    alpha: int | None = None  # None: twice the rank
    dropout: float = 0.0
    modules: list[str] = field(default_factory=list)  # empty: every linear layer but the head
    load_in_4bit: bool = False

    def __post_init__(self) -> None:
        if self.rank is not None:
            require_count("lora.rank", self.rank)
        elif self.alpha or self.dropout or self.modules or self.load_in_4bit:
            raise InputError("the lora settings need a lora.rank")
        require_number("lora.dropout", self.dropout, least=0, below=1)
