"""Between what people type and Hydra's override grammar."""

import re
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from functools import partial
from os.path import exists, expanduser
from typing import Any, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

from simulmask.cli.conf_folder import options
from simulmask.declaring import Checked, OneOrMore, is_section
from simulmask.errors import InputError, first_line
from simulmask.nested import flatten

_MOST_COMMAS = 40  # in a path
_ONE_OR_MORE = OneOrMore, str | list[Any] | None
_OVERRIDE = re.compile(r"(\+{0,2})([\w.]+)=(.*)", re.DOTALL)
_PLAIN_LIST = re.compile(r"""\[((?:(?:(?<=\[)|,)(?!\s*["'])[^][,]+)+)\]""")  # no word is quoted
_INTERPOLATION = re.compile(r"(?<!\\)\$\{(?=(?P<name>[\w.]*)(?P<after>.?))")


def quote_text_values(arguments: list[str], config: type[Checked]) -> list[str]:
    """Quote the values of text settings, so that `a,b.txt`, `größe` and `1.10` stay as typed.

    In a sweep, commas still part values. Flags move to the front, where Hydra wants them.
    """
    is_sweep = bool({"-m", "--multirun"} & {*arguments})
    kinds = _kinds(config)
    added = (match[2] for match in map(_OVERRIDE.fullmatch, arguments) if match)
    known = {key.partition(".")[0] for key in (*kinds, *added, "hydra")}
    flags, overrides = [], []
    for argument in arguments:
        if match := _OVERRIDE.fullmatch(argument):
            sign, key, value = match.groups()
            kind = kinds.get(key)
            if key == "output_dir":  # Hydra would make a folder called ~ for a sweep
                value = expanduser(value)
            if key == "then":  # command lines, whose commas are their own
                value = value if value[:1] == "[" or value == "null" else quoted(value)
            elif kind in (list[str], *_ONE_OR_MORE) and (words := _PLAIN_LIST.fullmatch(value)):
                value = f"[{','.join(quoted(word.strip()) for word in _split(words[1]))}]"
            elif kind in (str, str | None) or (kind in _ONE_OR_MORE and value[:1] != "["):
                values = _split(value) if is_sweep else [value]
                names_a_path = any("," in text and exists(expanduser(text)) for text in values)
                if names_a_path or not _is_meant_for_hydra(argument, is_sweep):
                    value = ",".join(map(quoted, values))
            elif get_origin(kind) is list:
                value = value.replace("\\n", "\n")  # a line break is hard to type in a shell
            if kind in (str, str | None, list[str], *_ONE_OR_MORE) and key != "then":
                value = _INTERPOLATION.sub(partial(_escape_unless_meant, known), value)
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
        known = ", ".join(name for name in error.options or options(group) if name != "preset")
        if not group:
            return f"there is no config {choice!r}: --config-dir=FOLDER adds a folder of your own"
        return f"unknown {group} {choice!r}: use {known}{hint}; --config-dir=FOLDER adds yours"
    if match := re.match(r"Could not override '(.+?)'", message):
        if (group := match[1].partition(".")[0]) in ("segment", "recogniser"):
            return f"unknown setting {match[1]!r}: first choose a {group}=... that has it"
        return f"unknown setting {match[1]!r}: 'simulmask {command} --help' lists them"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key}=... is required"
    if override := getattr(error, "override", None):
        return f"""cannot read {override!r}: write KEY=VALUE, quoted as "KEY='a, b'" if need be"""
    if "Ambiguous value" in message:
        return f"{message}: add -m to sweep over several values"
    cause = error.__cause__ or error.__context__
    return f"{message}: {first_line(cause)}" if cause else message


def unread_settings(config: DictConfig, kind: type[Checked]) -> Iterator[str]:
    """A warning for each key that was added with `+`, or in a file, and that nothing reads."""
    given: Any = OmegaConf.to_container(config)
    flat, kinds = flatten(given), _kinds(kind)
    if "parallel" in kinds:  # untyped, and no class takes its keys
        kinds["parallel.fsdp"] = kinds.pop("parallel")
    real = [key for key in flat if any(f"{key}.".startswith(f"{known}.") for known in kinds)]
    for key in flat:
        section = re.escape(key.rpartition(".")[0] or key)
        is_referred_to = re.search(rf"\$\{{\.*({re.escape(key)}|{section})\}}", str(given))
        if key not in real and not is_referred_to:
            likeness = {known: SequenceMatcher(None, key, known).ratio() for known in real}
            nearest = (known for known in real if likeness[known] == max(likeness.values()))
            yield f"nothing reads {key}; the nearest setting is {' or '.join(nearest)}"


def _split(text: str) -> list[str]:
    """At commas, but for those within the path of something that exists, as a sweep's runs have."""
    parts, values = text.split(","), []
    while parts:
        ends = range(min(len(parts), _MOST_COMMAS), 1, -1)
        end = next((end for end in ends if exists(expanduser(",".join(parts[:end]).strip()))), 1)
        values.append(",".join(parts[:end]))
        del parts[:end]
    return values


def _escape_unless_meant(known: Collection[str], opening: re.Match[str]) -> str:
    """`${` stays text, unless a setting or a resolver follows."""
    name, is_call = opening["name"], opening["after"] == ":"
    is_meant = OmegaConf.has_resolver(name) if is_call else name.lstrip(".").split(".")[0] in known
    return opening[0] if is_meant else "\\${"


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _kinds(config: type[Checked]) -> dict[str, Any]:
    return {key: own.type for key, own in config.declarations() if not is_section(own)}


def _is_meant_for_hydra(argument: str, is_sweep: bool) -> bool:
    """True for null, a value that is already quoted, and a sweep that Hydra can read."""
    try:
        override = OverridesParser.create().parse_override(argument)
    except HydraException:
        return False
    if override.is_sweep_override():
        return is_sweep
    return override.value() is None or isinstance(override._value, QuotedString)
