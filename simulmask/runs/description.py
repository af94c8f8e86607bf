"""Python objects as settings, so that a run made of them has an identity too."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType
from typing import Any

from simulmask.hashing import arrays_hash, digest
from simulmask.runs.identity import CODE, LIBRARIES, NUMBERS
from simulmask.runs.older import arrays_sample


def describe(value: Any, digests: dict[str, str], _within: tuple[int, ...] = ()) -> Any:
    """An object as the settings that would build it. `digests` gains those of code in no module."""
    if isinstance(value, Enum):
        value = value.value
    if value is None or type(value) in (bool, int, float, str):
        return value
    if id(value) in _within:
        return "itself"

    def part(one: Any) -> Any:
        return describe(one, digests, (*_within, id(value)))

    def numbers(arrays: Collection[Any]) -> str:
        digests[NUMBERS] = digest([digests.get(NUMBERS, ""), arrays_hash(arrays)])
        return arrays_sample(arrays)

    if isinstance(value, Mapping):
        return {str(key): part(one) for key, one in value.items()}
    if isinstance(value, list | tuple | range | set | frozenset):
        parts = list(map(part, value))
        return sorted(parts, key=str) if isinstance(value, set | frozenset) else parts
    if isinstance(value, PurePath | re.Pattern | bytes):
        return str(value)
    if isinstance(value, partial):
        return {**part(value.func), **part(value.keywords)} | (
            {"_args_": part(value.args)} if value.args else {}
        )
    if hasattr(value, "state_dict"):
        return f"{type(value).__name__} {numbers(value.state_dict().values())}"
    if hasattr(value, "reshape"):
        return value.tolist() if len(value.reshape(-1)) == 1 else numbers([value])
    code = value if isinstance(value, type) or inspect.isroutine(value) else type(value)
    target = _importable_name(code)
    if code.__module__ == "__main__" or "<" in target:  # a script's, a notebook's or a function's
        digests[f"{CODE} {target}"] = digest(map(str, _behaviour(code, part)))
    own = {key: part(one) for key, one in ({} if code is value else _arguments(value)).items()}
    if state := {key: own.pop(key) for key in _beyond_arguments(code, own)}:
        name = f"the state of {target}"  # it counts, but is no setting to build the object from
        digests[name] = digest([digests.get(name, ""), str(state)])
    return {"_target_": target, **own}


def _beyond_arguments(kind: Any, held: Mapping[str, Any]) -> list[str]:
    """None, unless the object holds each argument of its constructor by that name."""
    if not (held and inspect.isfunction(kind.__init__)):
        return []
    names = inspect.signature(kind).parameters.keys()
    return [key for key in held if key not in names] if names <= held.keys() else []


def _importable_name(code: Any) -> str:
    """Ours go by the names that conf/ has for them."""
    module = code.__module__ or ""
    package = module.rpartition(".")[0]
    if package in ("simulmask.policies", "simulmask.decoding.search"):
        module = package
    elif module == "simulmask.models.language_model":
        module = "simulmask"
    return f"{module}.{code.__qualname__}"


def _arguments(value: Any) -> dict[str, Any]:
    """Of a library's object, what it says of itself. Of a user's, all that it holds."""
    held = getattr(value, "__dict__", {})
    home = type(value).__module__.partition(".")[0]
    if hasattr(value, "name_or_path"):  # a tokenizer
        return {"name": value.name_or_path}
    if (
        home == "simulmask"
        and (names := inspect.signature(type(value)).parameters).keys() <= held.keys()
    ):
        return {name: held[name] for name in names}
    is_own = home == "simulmask" or home not in LIBRARIES
    return {key: one for key, one in held.items() if is_own or not key.startswith("_")}


def _behaviour(code: Any, part: Callable[[Any], Any]) -> Iterator[Any]:
    """What stands in for source code, which a notebook's classes do not have."""
    if isinstance(code, type):
        own = (one for one in code.__mro__ if one.__module__.partition(".")[0] not in LIBRARIES)
        for name, member in (item for one in own for item in vars(one).items()):
            member = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if inspect.isfunction(member) and not member.__code__.co_filename.startswith("<str"):
                yield from _behaviour(member, part)
            elif not name.startswith(("__", "_abc")):
                yield name, part(member)
    elif inspect.isfunction(code := inspect.unwrap(code)):
        yield part(code.__defaults__), *_instructions(code.__code__)
        used = dict(inspect.getclosurevars(code).nonlocals) | {
            name: code.__globals__[name]
            for name in _names(code.__code__)
            if name in code.__globals__
        }
        for name, one in sorted(used.items()):
            is_helper = inspect.isfunction(one) and one.__module__ == code.__module__
            if is_helper or isinstance(one, bool | int | float | str | tuple | set | frozenset):
                yield name, part(one)


def _instructions(code: CodeType) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for one in code.co_consts:
        if isinstance(one, CodeType):
            yield from _instructions(one)
        else:
            yield sorted(map(repr, one)) if isinstance(one, frozenset) else one


def _names(code: CodeType) -> set[str]:
    inner = (_names(one) for one in code.co_consts if isinstance(one, CodeType))
    return set(code.co_names).union(*inner)
