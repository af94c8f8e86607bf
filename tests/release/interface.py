"""The public names, signatures and settings, as data that can be stored and compared."""

import inspect
import io
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from pkgutil import resolve_name
from types import GenericAlias
from unittest.mock import patch

import yaml

from simulmask.cli.main import main

REQUIRED, AN_OBJECT = "<required>", "<object>"


def command(*arguments):
    """What it prints."""
    with (
        patch.object(sys, "argv", ["simulmask", *arguments]),
        redirect_stdout(io.StringIO()) as out,
        suppress(SystemExit),  # after --help
    ):
        main()
    return out.getvalue()


def settings(*arguments):
    def flat(section, prefix=""):
        for key, value in section.items():
            if isinstance(value, dict):
                yield from flat(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    return dict(flat(yaml.safe_load(command(*arguments, "--cfg", "job"))))


def parameters(function):
    """[name, kind, default] for each."""

    def default(value):
        if value is inspect.Parameter.empty:
            return REQUIRED
        return value if isinstance(value, str | int | float | None) else AN_OBJECT

    listed = inspect.signature(function).parameters.values()
    return [[one.name, one.kind.name, default(one.default)] for one in listed]


def members(name):
    """The parameters of each method, with "" for the call itself; None for an attribute."""
    thing = resolve_name(name)
    if isinstance(thing, GenericAlias):
        return {}
    if not inspect.isclass(thing):
        return {"": parameters(thing)}
    if issubclass(thing, Enum | Exception):
        return dict.fromkeys(getattr(thing, "__members__", ()))
    found = {"": parameters(thing)}
    found |= dict.fromkeys(one.name for one in fields(thing)) if is_dataclass(thing) else {}
    for key, value in inspect.getmembers(thing):
        if inspect.isfunction(value) or inspect.ismethod(value):
            found[key] = parameters(value)
        elif not inspect.isroutine(value):
            found[key] = None
    return {key: one for key, one in found.items() if key == "__call__" or key[:1] != "_"}


def breaks(released, now):
    """Why a call that suited the released parameters may no longer work."""
    positional = [
        [name for name, kind, _ in one if "POSITIONAL" in kind] for one in (released, now)
    ]
    if positional[1][: len(positional[0])] != positional[0]:
        yield f"positional parameters {positional[0]} became {positional[1]}"
    before, after = ({name: default for name, _, default in one} for one in (released, now))
    for name, default in before.items():
        if name not in after:
            yield f"{name} is gone"
        elif default not in (REQUIRED, after[name]):
            yield f"the default of {name} changed"
    for name, kind, default in now:
        if name not in before and default == REQUIRED and not kind.startswith("VAR"):
            yield f"{name} is new and required"
