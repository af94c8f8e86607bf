"""Sweeps: the order of their settings, and a folder for each."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from simulmask.hashing import digest
from simulmask.runs.outputs import HIDDEN

# They say where and how fast a run goes, or what it is run on, and name it only when swept.
_UNNAMED = (
    "output_dir",
    "overwrite",
    "device",
    "model.url",
    "model.requests",
    "model.timeout",
    "launcher",
    "wandb.",
    "comet.",
    "data.",
    "source_rate",
    "metrics",
    "then",
    "run",
)
_PLAIN = re.compile(r"[\w.+-]{1,40}")
_MAX_NAME_BYTES = 160
_GPUS, _SWEEPS_GPUS = "CUDA_VISIBLE_DEVICES", "SIMULMASK_SWEEP_GPUS"


def prepare(arguments: list[str]) -> tuple[list[str], set[str]]:
    """The arguments with the model varying slowest, so that each loads once; and the swept keys."""
    flags = [typed for typed in arguments if "=" not in typed or typed.startswith("-")]
    overrides = [typed for typed in arguments if typed not in flags]
    overrides.sort(key=lambda typed: not typed.startswith(("model", "device")))
    parsed = OverridesParser.create().parse_overrides(overrides)
    # A Ray instance that the sweep starts stays on loopback, and reports to nobody.
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if _GPUS in os.environ:
        os.environ[_SWEEPS_GPUS] = os.environ[_GPUS]
    return flags + overrides, {
        override.key_or_group for override in parsed if override.is_sweep_override()
    }


def sweep_folder(output_dir: str | None) -> str:
    """Hydra writes a multirun.yaml there, which must not replace anyone else's."""
    folder = Path(output_dir or ".").expanduser()
    record = folder / "multirun.yaml"
    is_free = not record.exists() or re.search(rb"(app_name|usage): simulmask", record.read_bytes())
    return str(folder if is_free else folder / HIDDEN)


def gpus_per_job(device: str) -> int:
    import torch

    return int(device != "cpu" and torch.cuda.is_available())


def is_sweep() -> bool:
    return HydraConfig.get().mode is RunMode.MULTIRUN


def enter_setting(config: DictConfig, swept: Collection[str]) -> None:
    """Move the job into a sub-folder named by all its settings, so that sweeps can share one."""
    hydra = HydraConfig.get()
    swept = {*swept, *(hydra.sweeper.get("params") or ())}
    parts = {
        override.key_or_group: _short(override.get_value_element_as_str().strip("'\""))
        for override in OverridesParser.create().parse_overrides(list(hydra.overrides.task))
        if override.key_or_group in swept or not override.key_or_group.startswith(_UNNAMED)
    }
    os.chdir(hydra.runtime.cwd)  # a remote worker may start elsewhere
    if hydra.launcher._target_.endswith(".LocalLauncher") and hydra.launcher.gpus_per_node is None:
        _see_the_sweeps_gpus()
    parent = Path(config.output_dir).expanduser()
    if "model.name" not in swept and parent.is_relative_to(config.model.name):
        parts.pop("model.name", None)  # the folder is the model's own
    name = ",".join(f"{key}={parts[key]}" for key in sorted(parts)) or "defaults"
    if len(name.encode()) > _MAX_NAME_BYTES:
        varying = ",".join(f"{key}={parts[key]}" for key in sorted(parts) if key in swept)
        name = f"{varying.encode()[:_MAX_NAME_BYTES].decode(errors='ignore')}~{digest([name])[:6]}"
    config.wandb.group = config.wandb.group or parent.resolve().name
    config.output_dir = str(parent / name)


def _see_the_sweeps_gpus() -> None:
    """submitit hides them all. `gpus_per_node` would show the machine's first, whoever has it."""
    os.environ.pop(_GPUS, None)
    if _SWEEPS_GPUS in os.environ:
        os.environ[_GPUS] = os.environ[_SWEEPS_GPUS]


def _short(value: str) -> str:
    if _PLAIN.fullmatch(value):
        return value
    last = re.sub(r"[^\w.+-]+", "_", value.rstrip("/").rpartition("/")[2]).strip("_")
    return f"{last[:30]}~{digest([value])[:6]}"
