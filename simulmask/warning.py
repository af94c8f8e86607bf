"""Warnings that are stored with the result that they concern, and doubts that stop it."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum

from simulmask.errors import InputError

_COLLECTIONS: ContextVar[tuple[list[str], ...]] = ContextVar("warnings", default=())


class Doubt(StrEnum):
    """A reason to expect a wrong result. `data.accept` lists those that the user means."""

    SHIFTED = "shifted"
    SWAPPED = "swapped"
    IDENTICAL = "identical"
    EMPTY_LINES = "empty_lines"
    UNEQUAL_LINES = "unequal_lines"
    MISSING = "missing"
    WHOLE_TALKS = "whole_talks"
    DELAYS = "delays"
    FAILED = "failed"
    FEW_PAIRS = "few_pairs"

    def refuse_unless(self, accept: Collection[str], problem: str, advice: str) -> None:
        if self not in accept:
            raise InputError(f"{problem}: {advice}, or add data.accept=[{self}]")
        warn(f"{problem} (accepted as {self})")


def accepted(names: str | Iterable[str] | None) -> list[str]:
    """The value of `data.accept`, checked."""
    listed = [str(name).lower() for name in ([names] if isinstance(names, str) else names or ())]
    if unknown := [name for name in listed if name not in list(Doubt)]:
        raise InputError(f"data.accept takes {', '.join(Doubt)}; not {unknown[0]!r}")
    return listed


def warn(text: str) -> None:
    """Show it, and add it to every collection that is open."""
    for collection in _COLLECTIONS.get():
        if text not in collection:
            collection.append(text)
    warnings.warn(text, stacklevel=1)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gives a list that gains each warning, once. It also works as a decorator."""
    collection: list[str] = []
    token = _COLLECTIONS.set((*_COLLECTIONS.get(), collection))
    try:
        yield collection
    finally:
        _COLLECTIONS.reset(token)


def collected_warnings() -> list[str]:
    """Those of the innermost open collection, so far."""
    return list(next(reversed(_COLLECTIONS.get()), ()))
