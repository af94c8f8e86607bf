"""A run's identity: all that decides its result, as a stored run remembers it."""

import ast
import re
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
from simulmask.warning import warn

LIBRARIES = {"simulmask", "torch", "transformers", *sys.stdlib_module_names}
_UNSET = "<unset>"
DIGESTS_VERSION = 2
CODE, HANDED_FILE, NUMBERS = "the code of", "the policy's file", "the tensors in its settings"
RECORDINGS = "the recordings"
_SAMPLE_AND_HASH = re.compile(r"([\da-f]{12})\+[\da-f]{12}")
# Settings that earlier releases lacked. To be without one is to have it unset.
_NEWER = {f"prompt.{name}" for name in ("answer", "examples", "stop", "chat_args", "part_args")}
_NEWER |= {f"train.{name}" for name in ("keep_best", "patience", "context")}


@dataclass(frozen=True)
class Identity:
    """Two runs with equal identities give the same result, so one may resume the other."""

    settings: Mapping[str, Any]  # by flat `section.key` names
    digests: Mapping[str, str] = field(default_factory=dict)  # of what the settings only name

    def to_record(self) -> dict[str, Any]:
        record = {"settings": dict(self.settings), "digests": dict(self.digests)}
        return record | {"digests_version": DIGESTS_VERSION}

    def difference_from(self, record: Mapping[str, Any]) -> str | None:
        """The first one, in words that follow "was made with"."""
        stored, is_older = record["settings"], "digests_version" not in record
        unknown: list[str] = []  # what an earlier release kept no record of, or only a sample

        def differs(name: str, earlier: Any, now: Any) -> bool:
            if is_older and earlier == sample_of(now) != now:
                unknown.append(name)
                return False
            return bool(earlier != now)

        for key in {**self.settings, **stored}:
            earlier, now = stored.get(key, _UNSET), self.settings.get(key, _UNSET)
            is_new = earlier is _UNSET and now is None and key in _NEWER
            if not is_new and differs(f"the {key}", earlier, now):
                return f"{key}={earlier}, not {now}"
        for name, now in self.digests.items():
            if is_older and name == RECORDINGS:  # which `data` covers too
                continue
            if "digests" not in record or (is_older and name.startswith((HANDED_FILE, NUMBERS))):
                unknown.append(name)
            elif differs(name, record["digests"].get(name), now):
                return f"another version of {name}"
        if unknown:
            warn(f"a run of an earlier release cannot tell every change to {', '.join(unknown)}")
        return None


def sample_of(value: Any) -> Any:
    """A fingerprint as releases before 0.3.0 took it. Any other value stays as it is."""
    match = _SAMPLE_AND_HASH.fullmatch(value) if isinstance(value, str) else None
    return match[1] if match else value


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
