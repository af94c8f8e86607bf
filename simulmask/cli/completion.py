"""Tab completion for bash. Hydra's own knows nothing of the command's name coming first."""

import os
from collections.abc import Iterator
from typing import Any

from omegaconf import OmegaConf

from simulmask.cli.composing import composed, groups
from simulmask.config.commands import COMMANDS
from simulmask.errors import InputError
from simulmask.nested import flatten

FLAGS = {"-sc", "--shell-completion"}
# With nothing offered, bash completes a file's name.
_SCRIPTS = {
    "install=bash": "complete -o nospace -o default -C 'simulmask -sc query=bash' simulmask",
    "uninstall=bash": "complete -r simulmask",
}


def answer(arguments: list[str]) -> str:
    if "query=bash" in arguments:
        line = os.environ.get("COMP_LINE", "")
        *before, word = line[: int(os.environ.get("COMP_POINT", len(line)))].split(" ")
        offered = _candidates(list(filter(None, before[1:])), word)
        # bash takes what follows = for a word of its own.
        return "\n".join(
            offer[word.rfind("=") + 1 :] for offer in offered if offer.startswith(word)
        )
    if script := next(filter(None, map(_SCRIPTS.get, arguments)), None):
        return script
    raise InputError('completion is for bash: eval "$(simulmask -sc install=bash)"')


def _candidates(before: list[str], word: str) -> Iterator[str]:
    if not before or before[0] not in COMMANDS:
        yield from (f"{name} " for name in COMMANDS if not before)
        return
    command = before[0]
    choices = {
        group: [f"{group}={name}" for name in names] for group, names in groups(command).items()
    }
    chosen = [typed for typed in before if typed in choices.get(typed.partition("=")[0], ())]
    settings: Any = OmegaConf.to_container(composed(command, chosen))
    if "=" in word:
        yield from (f"{offer} " for offer in choices.get(word.partition("=")[0], ()))
    else:
        yield from sorted({f"{key}=" for key in (*flatten(settings), *choices)})
