"""The types of all settings. Their values are in conf/."""

from dataclasses import dataclass, field
from typing import Any

from omegaconf import MISSING


@dataclass
class PromptConfig:
    template: str | None = None
    system: str | None = None
    chat: bool | None = None


@dataclass
class PresetConfig:
    """Defaults that hold only while `model.name` is still `name`."""

    name: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    prompt: PromptConfig = field(default_factory=PromptConfig)


@dataclass
class ModelConfig:
    name: str = "${.preset.name}"
    dtype: str = "auto"
    trust_remote_code: bool = False
    preset: PresetConfig = field(default_factory=PresetConfig)


@dataclass
class DataConfig:
    source: str | None = None
    reference: str | None = None
    limit: int | None = None


@dataclass
class TranslateConfig:
    model: ModelConfig = field(default_factory=ModelConfig)
    source_lang: str | None = MISSING
    target_lang: str | None = MISSING
    prompt: PromptConfig = field(default_factory=PromptConfig)
    policy: Any = MISSING  # checked by the class that its `_target_` names
    search: Any = MISSING
    cache: str = MISSING
    position_offset: int | None = MISSING
    device: str = MISSING
    batch_size: int = MISSING
    max_chunk_tokens: int = MISSING
    max_target_tokens: int | None = MISSING


@dataclass
class EvalConfig(TranslateConfig):
    data: DataConfig = field(default_factory=DataConfig)
    output_dir: str = MISSING
    overwrite: bool = MISSING


@dataclass
class ScoreConfig:
    run: str = MISSING
    target_lang: str | None = MISSING
