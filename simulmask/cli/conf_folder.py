"""Where the shipped configs are: inside the package once installed, beside it in a checkout."""

from collections.abc import Collection
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def describe_groups(chosen: Collection[str]) -> str:
    """For --help: the groups that a command's defaults name, with their options."""
    named = {group: ", ".join(options(group)) for group in sorted(chosen) if options(group)}
    if "experiment" in named and "method" not in named:  # the shipped ones are for training
        named["experiment"] = "one of your own, with --config-dir"
    return "".join(f"{group}: {names}\n" for group, names in named.items()) or "none\n"


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))
