"""The settings of `simulmask translate`, for a system that another tool drives."""

from collections.abc import Sequence

from simulmask.cli import build
from simulmask.cli.composing import composed, parse
from simulmask.config.commands import InputConfig, TranslateConfig
from simulmask.errors import InputError


def embedded_config(arguments: Sequence[str], driver: str) -> TranslateConfig:
    config: TranslateConfig = parse("translate", composed("translate", arguments))
    build.check_settings(config)
    if config.output or config.data != InputConfig():
        raise InputError(f"{driver} reads and writes: leave out data and output")
    return config
