"""A run's identity: all that decides its result, as a stored run remembers it."""

import ast
import site
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from simulmask.hashing import digest
from simulmask.nested import leaves
from simulmask.runs.older import BlindSpots

LIBRARIES = {"simulmask", "torch", "transformers", *sys.stdlib_module_names}
_UNSET = "<unset>"
DIGESTS_VERSION = 2
CODE, HANDED_FILE, NUMBERS = "the code of", "the policy's file", "the tensors in its settings"
RECORDINGS = "the recordings"


@dataclass(frozen=True)
class Identity:
    """Two runs with equal identities give the same result, so one may resume the other."""

    settings: Mapping[str, Any]  # by flat `section.key` names
    digests: Mapping[str, str] = field(default_factory=dict)  # of what the settings only name
    # A stored run that lacks a setting was made as with its default.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def to_record(self) -> dict[str, Any]:
        record = {"settings": dict(self.settings), "digests": dict(self.digests)}
        return record | {"digests_version": DIGESTS_VERSION}

    def difference_from(self, record: Mapping[str, Any]) -> str | None:
        """The first one, in words that follow "was made with"."""
        stored, blind_spots = record["settings"], BlindSpots(record)
        for key in {**self.settings, **stored}:
            earlier, now = stored.get(key, _UNSET), self.settings.get(key, _UNSET)
            is_same = now == stored.get(key, self.defaults.get(key, _UNSET))
            if not (is_same or blind_spots.hide_value(f"the {key}", earlier, now)):
                return f"{key}={earlier}, not {now}"
        for name, now in self.digests.items():
            if not blind_spots.hide_digest(name, now) and record["digests"].get(name) != now:
                return f"another version of {name}"
        blind_spots.warn()
        return None


def code_digests(settings: Any) -> dict[str, str]:
    """For each `_target_` of a user's own: its module, and their other modules that it imports.

    Comments and layout do not count.
    """
    digests = {}
    for target in (str(value) for key, value in leaves(settings) if key == "_target_"):
        sources: dict[str, str] = {}
        _gather(target, target.partition(".")[0], sources)
        if sources:
            digests[f"{CODE} {target}"] = digest(sources[name] for name in sorted(sources))
    return digests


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
