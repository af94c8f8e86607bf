"""Hydra composes a command's settings from conf/, and the declared tree takes them from there."""

from collections.abc import Sequence
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.conf_folder import CONFIG_DIR, options
from simulmask.cli.overrides import quote_text_values, unread_settings
from simulmask.config.commands import COMMANDS, InputConfig, TranslateConfig
from simulmask.errors import InputError
from simulmask.warning import warn


def declare(command: str) -> None:
    """Its defaults become the config called `declared`, which each command's YAML starts from."""
    ConfigStore.instance().store("declared", COMMANDS[command].defaults())


def groups(command: str) -> dict[str, list[str]]:
    """Those that the command's defaults name, with their shipped options."""
    named = composed(command, return_hydra_config=True).hydra.runtime.choices
    return {group: options(group) for group in sorted(named) if options(group)}


def describe_command(command: str) -> str:
    """The start of its --help, after which Hydra shows the values."""
    choices = {group: ", ".join(names) for group, names in groups(command).items()}
    if "experiment" in choices and "method" not in choices:  # the others are for training
        choices["experiment"] = "low_lag, shared_task, or one of your own with --config-dir"
    helps = {
        key: own.metadata["help"]
        for key, own in COMMANDS[command].declarations()
        if "preset" not in key
    }
    return "\n".join(
        [
            f"usage: simulmask {command} [KEY=VALUE ...]",
            "\nGroups, chosen as GROUP=NAME:\n",
            *([f"{group}: {names}" for group, names in choices.items()] or ["none"]),
            "\nSettings, changed as KEY=VALUE:\n",
            *(f"{key:<29}{text}" for key, text in helps.items() if text),
            "\nTheir values:\n",
        ]
    )


def parse(command: str, settings: DictConfig) -> Any:
    kind = COMMANDS[command]
    if not set(kind.defaults()) <= set(settings):
        raise InputError(f"a config of your own must begin with 'defaults: [{command}, _self_]'")
    for warning in unread_settings(settings, kind):
        warn(warning)
    given: Any = OmegaConf.to_container(settings, resolve=True, throw_on_missing=True)
    return kind.parse(given)


def composed(command: str, arguments: Sequence[str] = (), **flags: Any) -> DictConfig:
    """Without running the command."""
    declare(command)
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        return compose(command, quote_text_values(list(arguments), COMMANDS[command]), **flags)


def embedded_config(arguments: Sequence[str], driver: str) -> TranslateConfig:
    """The settings of `translate`, for a system that another tool drives."""
    config: TranslateConfig = parse("translate", composed("translate", arguments))
    build.check_settings(config)
    if config.output or config.data != InputConfig():
        raise InputError(f"{driver} reads and writes: leave out data and output")
    return config
