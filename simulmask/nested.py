"""Nested mappings, such as settings and JSON records."""

from collections.abc import Iterator, Mapping
from typing import Any


def flatten(settings: Mapping[str, Any], *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """By keys such as `data.limit`. The settings and sections in `without` are left out."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": inner for name, inner in flatten(value).items()}
        else:
            flat[key] = value
    sections = tuple(f"{key}." for key in without)
    return {key: value for key, value in flat.items() if not f"{key}.".startswith(sections)}


def leaves(settings: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every plain value, also within lists, with the last key that leads to it."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from leaves(value, name)
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from leaves(value, key)
    else:
        yield key, settings
