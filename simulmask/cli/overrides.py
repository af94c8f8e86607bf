"""Between what people type and Hydra's override grammar."""

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from os.path import expanduser
from typing import Any, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import MissingMandatoryValue

from simulmask.cli.conf_folder import options
from simulmask.data.options import ONE_OR_MORE
from simulmask.errors import InputError, first_line

_ONE_OR_MORE = str | list[str]
_OVERRIDE = re.compile(r"(\+{0,2})([\w.]+)=(.*)", re.DOTALL)
_PLAIN_LIST = re.compile(r"""\[((?:(?:(?<=\[)|,)(?!\s*["'])[^][,]+)+)\]""")  # no word is quoted


def quote_text_values(arguments: list[str], schema: type) -> list[str]:
    """Quote the values of text settings, so that `a,b.txt`, `größe` and `1.10` stay as typed.

    In a sweep, commas still part values. Flags move to the front, where Hydra wants them.
    """
    is_sweep = bool({"-m", "--multirun"} & {*arguments})
    kinds = dict(_settings(schema))
    flags, overrides = [], []
    for argument in arguments:
        if match := _OVERRIDE.fullmatch(argument):
            sign, key, value = match.groups()
            kind = kinds.get(key)
            if key == "output_dir":  # Hydra would make a folder called ~ for a sweep
                value = expanduser(value)
            if kind in (list[str], _ONE_OR_MORE) and (words := _PLAIN_LIST.fullmatch(value)):
                value = f"[{','.join(_quoted(word.strip()) for word in words[1].split(','))}]"
            elif kind in (str, str | None) or (kind == _ONE_OR_MORE and value[:1] != "["):
                if not _is_meant_for_hydra(argument, is_sweep):
                    value = ",".join(map(_quoted, value.split(",") if is_sweep else [value]))
            elif get_origin(kind) is list:
                value = value.replace("\\n", "\n")  # a line break is hard to type in a shell
            overrides.append(f"{sign}{key}={value}")
        elif argument.startswith("--") and (key := argument[2:].replace("-", "_")) in kinds:
            raise InputError(f"write {key}=VALUE, not {argument}")
        else:
            flags.append(argument)
    return flags + overrides


def explain(error: Exception, command: str) -> str:
    """One line from a Hydra or OmegaConf error."""
    message = first_line(error)
    if isinstance(error, MissingConfigException):
        group, _, choice = (error.missing_cfg_file or "").rpartition("/")
        if group == "hydra/launcher":
            extra = "ray" if choice == "ray" else "slurm"
            return f"launcher {choice!r} needs its plugin: pip install '.[{extra}]'"
        hint = ", or model.name=<hub id or folder>" if group == "model" else ""
        return f"unknown {group} {choice!r}: use {', '.join(options(group))}{hint}"
    if match := re.match(r"Could not override '(.+?)'", message):
        return f"unknown setting {match[1]!r}: 'simulmask {command} --help' lists them"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key}=... is required"
    if override := getattr(error, "override", None):
        return f"""cannot read {override!r}: write KEY=VALUE, quoted as "KEY='a, b'" if need be"""
    if "Ambiguous value" in message:
        return f"{message}: add -m to sweep over several values"
    cause = error.__cause__ or error.__context__
    return f"{message}: {first_line(cause)}" if cause else message


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _settings(schema: Any, prefix: str = "") -> Iterator[tuple[str, object]]:
    for field in fields(schema):
        if is_dataclass(field.type):
            yield from _settings(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, _ONE_OR_MORE if field.metadata == ONE_OR_MORE else field.type


def _is_meant_for_hydra(argument: str, is_sweep: bool) -> bool:
    """True for null, a value that is already quoted, and a sweep that Hydra can read."""
    try:
        override = OverridesParser.create().parse_override(argument)
    except HydraException:
        return False
    if override.is_sweep_override():
        return is_sweep
    return override.value() is None or isinstance(override._value, QuotedString)
