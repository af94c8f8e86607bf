"""From settings to objects. Cheap checks come first, and torch is imported only when needed."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from simulmask.cli.schema import ModelConfig, PresetConfig, TranslateConfig
from simulmask.errors import InputError, first_line, require_count
from simulmask.policies import Policy
from simulmask.text.languages import Language

if TYPE_CHECKING:
    from simulmask.models.setup import Setup
    from simulmask.translator import Translator

T = TypeVar("T")


def component(name: str, settings: Any, kind: type[T]) -> T:
    """Build the class that `settings._target_` names, which may live in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    if "_target_" not in settings:
        raise InputError(f"{name} needs a _target_")
    try:
        built = instantiate(settings, _convert_="all")
    except InstantiationException as error:
        raise InputError(f"{name}: {first_line(error.__cause__ or error)}") from error
    if not isinstance(built, kind):
        raise InputError(f"{name}._target_ must name a subclass of {kind.__name__}")
    return built


def check_settings(config: TranslateConfig) -> None:
    """What can be refused without torch or the hub."""
    component("policy", config.policy, Policy)
    for code in filter(None, (config.source_lang, config.target_lang)):
        Language.from_code(code)
    for name in ("batch_size", "max_chunk_tokens", "max_target_tokens", "position_offset"):
        if (value := getattr(config, name)) is not None:
            require_count(name, value)


def setup(config: TranslateConfig) -> "Setup":
    from simulmask.models.loading import ModelCard
    from simulmask.models.setup import Setup
    from simulmask.text.prompt import Wording

    _quieten_transformers()
    preset = _preset(config.model)
    given = {key: value for key, value in asdict(config.prompt).items() if value is not None}
    if "template" in given:  # a line break is hard to type in a shell
        given["template"] = given["template"].replace("\\n", "\n")
    wording = Wording(**asdict(preset.prompt) | given)
    return Setup.resolve(
        ModelCard.load(_model_name(config.model), trust_remote_code=config.model.trust_remote_code),
        source_lang=config.source_lang or preset.source_lang,
        target_lang=config.target_lang or preset.target_lang,
        prompt=wording,
        cache=config.cache.lower(),
        position_offset=config.position_offset,
    )


def translator(config: TranslateConfig, setup: "Setup") -> "Translator":
    from simulmask.decoding.search import Search
    from simulmask.models.loading import load_weights
    from simulmask.translator import Translator

    search = component("search", config.search, Search)
    name = _model_name(config.model)
    return Translator(
        load_weights(name, setup.card, device=config.device, dtype=config.model.dtype),
        setup,
        policy=component("policy", config.policy, Policy),
        search=search,
        batch_size=config.batch_size,
        max_chunk_tokens=config.max_chunk_tokens,
        max_target_tokens=config.max_target_tokens,
    )


def _model_name(model: ModelConfig) -> str:
    return str(Path(model.name).expanduser()) if model.name.startswith("~") else model.name


def _preset(model: ModelConfig) -> PresetConfig:
    return model.preset if model.preset.name == model.name else PresetConfig()


def _quieten_transformers() -> None:
    """Its advice concerns `generate()`, and its bar for reading weights only flickers."""
    from huggingface_hub.utils import enable_progress_bars
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if sys.stderr.isatty():
        enable_progress_bars()  # downloads do take time
