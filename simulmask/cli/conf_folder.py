"""Where the shipped configs are: inside the package once installed, beside it in a checkout."""

from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def describe_groups(chosen: Iterable[str]) -> str:
    """For --help: the groups that a command's defaults name, with their options."""
    lines = (
        f"{group}: {', '.join(options(group))}\n" for group in sorted(chosen) if options(group)
    )
    return "".join(lines) or "none\n"


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))
