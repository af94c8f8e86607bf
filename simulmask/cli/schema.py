"""The types of all settings. conf/ holds the values of those that have none here."""

from dataclasses import dataclass, field
from typing import Any

from omegaconf import MISSING

from simulmask.corpora.evaluation_data import EvaluationData
from simulmask.corpora.options import ONE_OR_MORE, DataOptions
from simulmask.decoding.logits.options import Logits
from simulmask.scoring.comet import Comet
from simulmask.serving.limits import Limits
from simulmask.speech.options import SpeechOptions
from simulmask.tracking import TrackingOptions
from simulmask.training.options import DecisionOptions, LoraOptions, TrainOptions

COMMAND_LINES = {"command_lines": True}  # one or more, whose commas are their own


@dataclass
class PromptConfig:
    template: str | None = None
    system: str | None = None
    chat: bool | None = None
    add_bos: bool | None = None
    answer: str | None = None
    examples: Any = field(default=None, metadata=ONE_OR_MORE)  # pairs, or a file of them
    stop: Any = field(default=None, metadata=ONE_OR_MORE)
    chat_args: dict[str, Any] = field(default_factory=dict)
    part_args: dict[str, Any] = field(default_factory=dict)


@dataclass
class PresetConfig:
    """Defaults that hold only while `model.name` is still `name`."""

    name: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    prompt: PromptConfig = field(default_factory=PromptConfig)
    cache: str | None = None
    positions: str | None = None


@dataclass
class ModelConfig:
    name: str = "${.preset.name}"
    dtype: str = "auto"
    weights: str = "auto"  # when decoding
    device_map: Any = None  # likewise
    trust_remote_code: bool = False
    ignore_checkpoint: bool = False
    override: list[str] = field(default_factory=list)  # settings that may contradict a checkpoint
    preset: PresetConfig = field(default_factory=PresetConfig)


@dataclass
class InputConfig:
    """Standard input, if neither is set."""

    source: str | None = None  # text or subtitles
    audio: str | None = None


@dataclass
class TrainDataConfig(DataOptions):
    mix: Any = None  # several corpora: each these settings, its languages and a weight
    docids: str | None = None  # a line per pair; context stays within a document
    alignment: str | None = None
    validation_source: str | None = None
    validation_reference: Any = field(default=None, metadata=ONE_OR_MORE)
    validation_split: str | None = None
    validation_test_set: str | None = None
    validation_alignment: str | None = None
    validation_limit: int | None = None


@dataclass
class TaskConfig:
    """What every command that loads a model takes."""

    model: ModelConfig = field(default_factory=ModelConfig)
    source_lang: str | None = MISSING
    target_lang: str | None = MISSING
    prompt: PromptConfig = field(default_factory=PromptConfig)
    fields: dict[str, Any] = field(default_factory=dict)
    policy: Any = MISSING  # checked by the class that its `_target_` names
    positions: str | None = MISSING
    position_offset: int | None = MISSING
    device: str = MISSING


@dataclass
class DecodingConfig(TaskConfig):
    segment: Any = None  # None: lines for text, auto for whatever has none
    speech: SpeechOptions = field(default_factory=SpeechOptions)
    recogniser: Any = None  # None: Whisper, by the `speech` settings
    search: Any = MISSING
    tail: int | None = MISSING
    logits: Logits = field(default_factory=Logits)
    stop_tokens: list[Any] = field(default_factory=list)
    cache: str = MISSING
    batch_size: int = MISSING
    max_chunk_tokens: int = MISSING
    max_target_tokens: int | None = MISSING
    max_cache_tokens: int | None = MISSING
    cuda_graphs: bool = MISSING


@dataclass
class TranslateConfig(DecodingConfig):
    data: InputConfig = field(default_factory=InputConfig)
    output: str | None = MISSING
    overwrite: bool = MISSING


@dataclass
class ServeConfig(DecodingConfig):
    host: str = MISSING
    port: int = MISSING
    token: str | None = MISSING
    origins: list[str] = MISSING
    limits: Limits = field(default_factory=Limits)


@dataclass
class TraceConfig(DecodingConfig):
    run: str | None = MISSING
    sentence: int | None = MISSING


@dataclass
class EvalConfig(DecodingConfig):
    run: str | None = MISSING
    metrics: Any = MISSING  # dotted names, or mappings with a `_target_`
    data: EvaluationData = field(default_factory=EvaluationData)
    resegment: str | None = MISSING
    source_rate: float | None = MISSING
    comet: Comet = field(default_factory=Comet)
    output_dir: str = MISSING
    overwrite: bool = MISSING
    wandb: TrackingOptions = field(default_factory=TrackingOptions)


@dataclass
class TrainConfig(TaskConfig):
    method: Any = MISSING
    schedule: Any = MISSING
    loss: Any = MISSING
    then: Any = field(default=MISSING, metadata=COMMAND_LINES)
    batch_size: int = MISSING
    train: TrainOptions = field(default_factory=TrainOptions)
    lora: LoraOptions = field(default_factory=LoraOptions)
    decision: DecisionOptions = field(default_factory=DecisionOptions)
    parallel: Any = MISSING
    data: TrainDataConfig = field(default_factory=TrainDataConfig)
    output_dir: str = MISSING
    overwrite: bool = MISSING
    wandb: TrackingOptions = field(default_factory=TrackingOptions)


@dataclass
class AdapterConfig:
    name: str = MISSING
    dtype: str = MISSING
    trust_remote_code: bool = MISSING


@dataclass
class ExportConfig:
    model: AdapterConfig = field(default_factory=AdapterConfig)
    device: str = MISSING
    output_dir: str = MISSING
    overwrite: bool = MISSING


@dataclass
class VerifyConfig(TaskConfig):
    data: DataOptions = field(default_factory=DataOptions)
    tolerance: float = MISSING
    picture: str | None = MISSING
    overwrite: bool = MISSING


@dataclass
class AlignConfig:
    run: str | None = MISSING
    data: DataOptions = field(default_factory=DataOptions)
    source_lang: str | None = MISSING
    target_lang: str | None = MISSING
    aligner: Any = MISSING
    output: str = MISSING
    overwrite: bool = MISSING


@dataclass
class ReferenceConfig:
    """What a log is scored against."""

    reference: Any = field(default=None, metadata=ONE_OR_MORE)
    segments: str | None = None  # MuST-C's YAML, for a log of whole talks
    accept: Any = field(default=None, metadata=ONE_OR_MORE)


@dataclass
class ScoreConfig:
    data: ReferenceConfig = field(default_factory=ReferenceConfig)
    resegment: str | None = MISSING
    metrics: Any = MISSING
    alignment: str | None = MISSING
    run: str = MISSING
    output_dir: str | None = MISSING
    target_lang: str | None = MISSING
    source_rate: float | None = MISSING
    baseline: str | None = MISSING
    comet: Comet = field(default_factory=Comet)


@dataclass
class ReportConfig:
    data: ReferenceConfig = field(default_factory=ReferenceConfig)
    resegment: str | None = MISSING
    runs: Any = field(default=MISSING, metadata=ONE_OR_MORE)
    output_dir: str | None = MISSING
    title: str = MISSING
    quality: str = MISSING
    latency: str = MISSING
    at: list[float] = MISSING
    baseline: str | None = MISSING
    join: Any = field(default=MISSING, metadata=ONE_OR_MORE)
    target_lang: Any = field(default=MISSING, metadata=ONE_OR_MORE)
    source_rate: float | None = MISSING
    browse: int = MISSING
    metrics: Any = MISSING
    over: Any = field(default=MISSING, metadata=ONE_OR_MORE)
