"""Hydra composes a command's settings from conf/, and the declared tree takes them from there."""

from collections.abc import Sequence
from typing import Any, TypeVar

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from simulmask.cli.conf_folder import CONFIG_DIR, options
from simulmask.cli.overrides import quote_text_values, unread_settings
from simulmask.declaring import Checked
from simulmask.errors import InputError
from simulmask.warning import warn

Config = TypeVar("Config", bound=Checked)


def declare(kind: type[Checked]) -> None:
    """Its defaults become the config called `declared`, which each command's YAML starts from."""
    ConfigStore.instance().store("declared", kind.defaults())


def groups(command: str, kind: type[Checked]) -> dict[str, list[str]]:
    """Those that the command's defaults name, with their shipped options."""
    named = composed(command, kind, return_hydra_config=True).hydra.runtime.choices
    return {group: options(group) for group in sorted(named) if options(group)}


def describe_command(command: str, kind: type[Checked]) -> str:
    """The start of its --help, after which Hydra shows the values."""
    choices = {group: ", ".join(names) for group, names in groups(command, kind).items()}
    if "experiment" in choices and "method" not in choices:  # the shipped ones are for training
        choices["experiment"] = "one of your own, with --config-dir"
    helps = {key: own.metadata["help"] for key, own in kind.declarations() if "preset" not in key}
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


def parse(command: str, kind: type[Config], settings: DictConfig) -> Config:
    if not set(kind.defaults()) <= set(settings):
        raise InputError(f"a config of your own must begin with 'defaults: [{command}, _self_]'")
    for warning in unread_settings(settings, kind):
        warn(warning)
    given: Any = OmegaConf.to_container(settings, resolve=True, throw_on_missing=True)
    return kind.parse(given)


def composed(
    command: str, kind: type[Checked], arguments: Sequence[str] = (), **flags: Any
) -> DictConfig:
    """Without running the command."""
    declare(kind)
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        return compose(command, quote_text_values(list(arguments), kind), **flags)
