"""The settings of a training run. No torch, so that the command can check them at once."""

from dataclasses import dataclass, field

from simulmask.errors import InputError, require_count, require_number

LR_SCHEDULES = ("linear", "cosine", "inverse_sqrt", "constant_with_warmup")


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

    def __post_init__(self) -> None:
        counts = "max_steps", "accumulation", "max_length", "log_every", "save_every"
        for name in (*counts, "validate_every"):
            if (value := getattr(self, name)) is not None:
                require_count(f"train.{name}", value)
        require_count("train.seed", self.seed, least=0)
        for name in ("learning_rate", "epochs", "max_grad_norm"):
            require_number(f"train.{name}", getattr(self, name), above=0)
        require_number("train.warmup", self.warmup, least=0, below=1)
        require_number("train.weight_decay", self.weight_decay, least=0)
        if self.lr_schedule not in LR_SCHEDULES:
            raise InputError(f"train.lr_schedule must be one of {', '.join(LR_SCHEDULES)}")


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
