"""Write docs/settings.md from the settings' declarations and the files in conf/.

.venv/bin/python scripts/settings_page.py
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from simulmask.config.commands import COMMANDS
from simulmask.declaring import REQUIRED, is_section
from simulmask.nested import flatten

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "settings.md"
_PARTS = "policy", "search", "segment", "recogniser", "schedule", "loss", "reward"
_HEAD = """# Settings

`scripts/settings_page.py` writes this page from the code. Each heading names the commands that take
the settings under it. A setting is shown with its default, unless that is null or empty.
"""
_PARTS_HEAD = """## Parts

Choose a part as in `policy=wait_k`, and change its settings as in `policy.k=5`.
"""


def shown(key: str, default: Any) -> str:
    if default in (None, REQUIRED, [], {}) or str(default).startswith("${"):
        return f"`{key}`"
    return f"`{key}={default if isinstance(default, str) else json.dumps(default)}`"


def lines_of(command: str) -> Iterator[str]:
    defaults = flatten(COMMANDS[command].defaults())
    for key, declared in COMMANDS[command].declarations():
        meaning, among = declared.metadata["help"], declared.metadata["limits"].get("among")
        is_chosen = (ROOT / "conf" / key).is_dir()
        if is_section(declared) or is_chosen or key.startswith("model.preset"):
            continue
        choices = f" ({', '.join(among)})" if among else ""
        yield shown(key, defaults.get(key)) + (f": {meaning}{choices}" if meaning else "")


def sections() -> Iterator[str]:
    takers, lines = defaultdict(list), defaultdict(list)
    for command in COMMANDS:
        for line in lines_of(command):
            takers[line].append(command)
    for line, commands in takers.items():
        lines[tuple(commands)].append(line)
    for commands in sorted(lines, key=len, reverse=True):
        explained = [line for line in lines[commands] if ": " in line]
        plain = ", ".join(line for line in lines[commands] if line not in explained)
        items = (f"- {line}\n" for line in (*explained, plain) if line)
        yield f"## {', '.join(commands)}\n\n{''.join(items)}"


def parts() -> Iterator[str]:
    for group in _PARTS:
        for path in sorted(ROOT.glob(f"conf/{group}/*.yaml")):
            values = flatten(yaml.safe_load(path.read_text("utf-8"))).items()
            own = [shown(*item) for item in values if not item[0].endswith(("_", "defaults"))]
            if own:
                link = f"[`{group}={path.stem}`](../conf/{group}/{path.name})"
                yield f"- {link}: {', '.join(own)}\n"


def page() -> str:
    return "\n".join([_HEAD, *sections(), _PARTS_HEAD, "".join(parts())])


def main() -> None:
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()
