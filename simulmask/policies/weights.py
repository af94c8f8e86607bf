"""The weights of a policy or a loss that is an `nn.Module`, as a checkpoint stores them."""

from copy import copy, deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from simulmask.errors import InputError, first_line
from simulmask.hashing import file_version

FORMAT_VERSION = 2
Module = TypeVar("Module", bound=nn.Module)
_PREFIX = "weights."  # of the arrays that are no header
_VERSION = "_stored_version"  # of the file that a module's weights were last read from
_PARTS = "_modules", "_parameters", "_buffers"


class Stored(NamedTuple):
    kind: str  # the name of the module's class
    layer: int | None  # of the model, whose state it reads
    weights: dict[str, Tensor]


def write_weights(module: nn.Module, path: Path) -> None:
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "kind": type(module).__name__}
    if isinstance(layer := getattr(module, "layer", None), int):
        arrays["layer"] = layer
    for name, weight in module.state_dict().items():
        is_foreign = weight.dtype is torch.bfloat16  # to numpy
        arrays[_PREFIX + name] = (weight.float() if is_foreign else weight).cpu().numpy()
    np.savez(path, allow_pickle=False, **arrays)


def read_weights(path: Path) -> Stored:
    return _read(path, file_version(path))


def load_weights(module: nn.Module, path: Path | None) -> None:
    """In place, if that file is of the module's class."""
    if not path or (stored := read_weights(path)).kind != type(module).__name__:
        return
    try:
        module.load_state_dict(stored.weights)
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()
        raise InputError(f"{path} does not fit this {stored.kind}: {cause}") from None
    vars(module)[_VERSION] = file_version(path)


def with_weights(module: Module, path: Path | None) -> Module:
    """A twin with those of the file; or itself, if it has read them already and may have learnt."""
    if not path or read_weights(path).kind != type(module).__name__:
        return module
    if vars(module).get(_VERSION) == (version := file_version(path)):
        return module
    twin, loaded = copy(module), vars(_loaded(module, path, version))
    vars(twin).update({name: loaded[name] for name in (*_PARTS, _VERSION)})
    return twin


@lru_cache(4)  # every sentence asks
def _loaded(module: nn.Module, path: Path, _version: str) -> nn.Module:
    load_weights(twin := deepcopy(module), path)
    return twin


@lru_cache(4)
def _read(path: Path, _version: str) -> Stored:
    try:
        with np.load(path) as file:
            if (version := file["format_version"]) <= FORMAT_VERSION:
                arrays = dict(file) if version > 1 else _from_first_format(file)
                own = {name for name in arrays if name.startswith(_PREFIX)}
                weights = {name.removeprefix(_PREFIX): torch.tensor(arrays[name]) for name in own}
                layer = int(arrays["layer"]) if "layer" in arrays else None
                return Stored(str(arrays["kind"]), layer, weights)
    except Exception as error:  # zipfile's, or numpy's
        raise InputError(f"{path} is damaged: {first_line(error)}") from error
    raise InputError(f"{path} was written by a newer simulmask: upgrade to read it")


def _from_first_format(file: Any) -> dict[str, Any]:
    """It held only the built-in decision, whose first layer took its features as they come."""
    ones = np.ones_like(file["inner"][0])
    weights = {"mean": 0 * ones, "spread": ones, "haste": np.float32(0)}
    for name in ("inner", "outer"):
        weights |= {f"{name}.weight": file[name], f"{name}.bias": file[f"{name}_bias"]}
    header = {"kind": "Perceptron", "layer": file["layer"]}
    return header | {_PREFIX + name: array for name, array in weights.items()}
