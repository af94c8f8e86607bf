"""The settings in a run's folder, as the defaults of a command."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser

from simulmask.cli import build
from simulmask.config.commands import COMMANDS, EvalConfig
from simulmask.errors import InputError
from simulmask.nested import flatten
from simulmask.runs import older
from simulmask.runs.folder import RECORD, RunFolder

_BUILT = "policy", "search"  # the default one's keys must not mix with the stored one's
_NOT_REPEATED = "output_dir", "overwrite", "run"


def primary_config(command: str, arguments: list[str]) -> tuple[str, list[str]]:
    """The name of the config for Hydra to start from, and the arguments to give it."""
    overrides = [typed for typed in arguments if "=" in typed and not typed.startswith("-")]
    typed = {
        override.key_or_group: override
        for override in OverridesParser.create().parse_overrides(overrides)
    }
    if "run" not in typed or typed["run"].value() is None:
        return command, arguments
    if typed["run"].is_sweep_override():
        raise InputError("run takes one folder")
    folder = RunFolder.at(str(typed["run"].value()))
    if not (stored := folder.record().get("config")):
        raise InputError(f"{folder.path} holds no {RECORD} with the settings of a run")
    wanted = COMMANDS[command].defaults().keys() - {*typed, *_NOT_REPEATED}
    own = {key: as_text(value) for key, value in stored.items() if key in wanted}
    if re.search(r"'_target_': '(__main__\.|[^']*<)", str(own)):
        raise InputError(f"{folder.path} was made with code that is in no module: use Python again")
    if "model" in own:
        own["model"].setdefault("preset", {"name": None})
    custom = [{f"override {group}": "custom"} for group in _BUILT if group in own]
    name = f"{command} run"
    ConfigStore.instance().store(name, {"defaults": [command, "_self_", *custom], **own})
    return name, arguments


def as_begun(config: EvalConfig) -> EvalConfig:
    """With the defaults of the release that began the run in its `output_dir`."""
    record = {} if config.overwrite else RunFolder(Path(config.output_dir).expanduser()).record()
    overrides = OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))
    typed = flatten({override.key_or_group: override.value() for override in overrides})
    protect, fields = older.as_begun(record, config.protect, build.check_settings(config), typed)
    if config.data.audio and config.data.catch_up and "data.catch_up" not in typed:
        config = replace(config, data=replace(config.data, catch_up=older.catches_up(record)))
    config = replace(config, speech=replace(config.speech, **older.speech_as_begun(record, typed)))
    return replace(config, protect=protect, policy={**config.policy, **fields})


def as_text(value: Any) -> Any:
    """What looks like an interpolation has been resolved already."""
    if isinstance(value, dict):
        return {key: as_text(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(as_text, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
