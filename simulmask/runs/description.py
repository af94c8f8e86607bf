"""Python objects as settings, so that a run made of them has an identity too."""

import inspect
import re
from collections.abc import Collection, Mapping
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

from simulmask.config.logits import Bias
from simulmask.hashing import arrays_hash, digest
from simulmask.policies import Policy
from simulmask.runs.code import LIBRARIES, code_digests, target_name
from simulmask.runs.identity import NUMBERS
from simulmask.runs.older import arrays_sample


def describe(value: Any, digests: dict[str, str], _within: tuple[int, ...] = ()) -> Any:
    """An object as the settings that would build it. `digests` gains those of code in no module."""
    if isinstance(value, Enum):
        value = value.value
    if value is None or type(value) in (bool, int, float, str):
        return value
    if id(value) in _within:
        return "itself"

    def part(member: Any) -> Any:
        return describe(member, digests, (*_within, id(value)))

    def numbers(arrays: Collection[Any]) -> str:
        digests[NUMBERS] = digest([digests.get(NUMBERS, ""), arrays_hash(arrays)])
        return arrays_sample(arrays)

    if isinstance(value, Bias):  # as it is typed
        value = vars(value)
    if isinstance(value, Mapping):
        return {str(key): part(member) for key, member in value.items()}
    if isinstance(value, list | tuple | range | set | frozenset):
        parts = list(map(part, value))
        return sorted(parts, key=str) if isinstance(value, set | frozenset) else parts
    if isinstance(value, PurePath | re.Pattern | bytes):
        return str(value)
    if isinstance(value, partial):
        return {**part(value.func), **part(value.keywords)} | (
            {"_args_": part(value.args)} if value.args else {}
        )
    if hasattr(value, "state_dict") and not _learns(value, _within):
        return f"{type(value).__name__} {numbers(value.state_dict().values())}"
    if hasattr(value, "reshape"):
        return value.tolist() if len(value.reshape(-1)) == 1 else numbers([value])
    code = value if isinstance(value, type) or inspect.isroutine(value) else type(value)
    target = target_name(code)
    digests |= code_digests(code, part)
    own = {} if code is value else {key: part(held) for key, held in _arguments(value).items()}
    if hasattr(value, "state_dict"):
        digests[f"the weights of {target}"] = _structure(value)
    if state := {key: own.pop(key) for key in _beyond_arguments(code, own)}:
        name = f"the state of {target}"  # it counts, but is no setting to build the object from
        digests[name] = digest([digests.get(name, ""), str(state)])
    return {"_target_": target, **own}


def _learns(module: Any, within: tuple[int, ...]) -> bool:
    """True for a policy with weights, and for a loss that has some to train."""
    is_part = len(within) <= 1 and hasattr(module, "parameters")
    has_weights = is_part and any(weight.requires_grad for weight in module.parameters())
    return isinstance(module, Policy) or has_weights


def _structure(module: Any) -> str:
    """Its layers and frozen weights. The others may start at random, and a run stores them."""
    weights = dict(module.named_parameters())
    fixed = arrays_hash(weight for weight in weights.values() if not weight.requires_grad)
    shapes = [(name, *weight.shape) for name, weight in weights.items()]
    return digest([*map(str, module.children()), str(shapes), fixed])


def _beyond_arguments(kind: Any, held: Mapping[str, Any]) -> list[str]:
    """None, unless the object holds each argument of its constructor by that name."""
    if not (held and inspect.isfunction(kind.__init__)):
        return []
    names = inspect.signature(kind).parameters.keys()
    return [key for key in held if key not in names] if names <= held.keys() else []


def _arguments(value: Any) -> dict[str, Any]:
    """Of a library's object, what it says of itself. Of a user's, all that it holds."""
    held = getattr(value, "__dict__", {})
    home = type(value).__module__.partition(".")[0]
    if hasattr(value, "name_or_path"):  # a tokenizer
        return {"name": value.name_or_path}
    if hasattr(value, "state_dict"):
        return {key: member for key, member in held.items() if key[0] != "_" and key != "training"}
    if (
        home == "simulmask"
        and (names := inspect.signature(type(value)).parameters).keys() <= held.keys()
    ):
        return {name: held[name] for name in names}
    is_own = home == "simulmask" or home not in LIBRARIES
    return {key: member for key, member in held.items() if is_own or not key.startswith("_")}
