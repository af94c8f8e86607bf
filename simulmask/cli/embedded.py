"""The settings of `simulmask translate`, for a system that another tool drives."""

from collections.abc import Sequence
from typing import cast

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from simulmask.cli import build
from simulmask.cli.conf_folder import CONFIG_DIR
from simulmask.cli.overrides import quote_text_values, unread_settings
from simulmask.cli.schema import InputConfig, TranslateConfig
from simulmask.errors import InputError
from simulmask.warning import warn


def embedded_config(arguments: Sequence[str], driver: str) -> TranslateConfig:
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        settings = compose("translate", quote_text_values(list(arguments), TranslateConfig))
    for warning in unread_settings(settings, TranslateConfig):
        warn(warning)
    config = cast(TranslateConfig, OmegaConf.to_object(settings))
    build.check_settings(config)
    if config.output or config.data != InputConfig():
        raise InputError(f"{driver} reads and writes: leave out data and output")
    return config
