"""Digests of a user's code, by which a stored run notices a change of it.

A module is hashed by its syntax tree, with their other modules that it imports.
A script's or a notebook's code may have no source, so its bytecode stands in.
"""

import ast
import inspect
import site
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType
from typing import Any

from simulmask.hashing import digest
from simulmask.nested import leaves
from simulmask.runs.identity import CODE

LIBRARIES = {"simulmask", "torch", "transformers", *sys.stdlib_module_names}


def code_digests(subject: Any, describe: Callable[[Any], Any] = repr) -> dict[str, str]:
    """Of each `_target_` in settings, or of a class or function that no `_target_` can reach.

    Comments and layout do not count. `describe` is for the values that such a one uses.
    """
    if callable(subject):
        target = target_name(subject)
        if subject.__module__ == "__main__" or "<" in target:
            return {f"{CODE} {target}": digest(map(str, _behaviour(subject, describe)))}
        return {}
    digests = {}
    for target in (str(value) for key, value in leaves(subject) if key == "_target_"):
        sources: dict[str, str] = {}
        _gather(target, target.partition(".")[0], sources)
        if sources:
            digests[f"{CODE} {target}"] = digest(sources[name] for name in sorted(sources))
    return digests


def target_name(code: Any) -> str:
    """Ours go by the names that conf/ has for them."""
    module = code.__module__ or ""
    package = module.rpartition(".")[0]
    if package in ("simulmask.policies", "simulmask.decoding.search"):
        module = package
    elif module == "simulmask.models.language_model":
        module = "simulmask"
    return f"{module}.{code.__qualname__}"


def _gather(dotted: str, home: str, sources: dict[str, str]) -> None:
    parts = dotted.split(".")
    for name in (".".join(parts[:end]) for end in range(1, len(parts) + 1)):
        if name in LIBRARIES or not (spec := _spec(name)):
            return
        places = [spec.origin or "", *(spec.submodule_search_locations or ())]
        installed = (*site.getsitepackages(), site.getusersitepackages())
        if parts[0] != home and any(place.startswith(installed) for place in places):
            return
        if name not in sources and places[0].endswith(".py"):
            tree = ast.parse(Path(places[0]).read_bytes())
            sources[name] = ast.unparse(tree)
            for imported in _imports(tree, spec.parent):
                _gather(imported, home, sources)


def _spec(name: str) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):  # it names a class, or `__main__`
        return find_spec(name)
    return None


def _imports(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _behaviour(code: Any, describe: Callable[[Any], Any]) -> Iterator[Any]:
    """What stands in for source code, which a notebook's classes do not have."""
    if isinstance(code, type):
        own = (base for base in code.__mro__ if base.__module__.partition(".")[0] not in LIBRARIES)
        for name, member in (item for base in own for item in vars(base).items()):
            member = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if inspect.isfunction(member) and not member.__code__.co_filename.startswith("<str"):
                yield from _behaviour(member, describe)
            elif not name.startswith(("__", "_abc")):
                yield name, describe(member)
    elif inspect.isfunction(code := inspect.unwrap(code)):
        yield describe(code.__defaults__), *_instructions(code.__code__)
        used = dict(inspect.getclosurevars(code).nonlocals) | {
            name: code.__globals__[name]
            for name in _names(code.__code__)
            if name in code.__globals__
        }
        for name, value in sorted(used.items()):
            is_helper = inspect.isfunction(value) and value.__module__ == code.__module__
            if is_helper or isinstance(value, bool | int | float | str | tuple | set | frozenset):
                yield name, describe(value)


def _instructions(code: CodeType) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        else:
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
