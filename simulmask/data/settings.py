"""The settings that a stored run remembers, as flat `section.key` names."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any


def flatten(settings: Mapping[str, Any], *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """Keys that start with one of `without` are left out."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": one for name, one in flatten(value).items()}
        else:
            flat[key] = value
    return {key: value for key, value in flat.items() if not key.startswith(without)}


def first_difference(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> str | None:
    """A key that was not stored is newer than the run, or belongs to another `_target_`."""
    for key, value in asked.items():
        if (earlier := stored.get(key, value)) != value:
            return f"{key}={earlier}, not {value}"
    return None


def digest(lines: Iterable[str]) -> str:
    """Stands in for much text among the settings."""
    state = hashlib.sha256()
    for line in lines:
        state.update(f"{line}\n".encode(errors="replace"))
    return state.hexdigest()[:12]
