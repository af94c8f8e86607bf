"""Tab completion for bash. Hydra's own knows nothing of the command's name coming first."""

import os
from collections.abc import Collection, Iterator
from typing import Any

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from simulmask.cli.conf_folder import CONFIG_DIR, options
from simulmask.errors import InputError
from simulmask.nested import flatten

FLAGS = {"-sc", "--shell-completion"}
# With nothing offered, bash completes a file's name.
_SCRIPTS = {
    "install=bash": "complete -o nospace -o default -C 'simulmask -sc query=bash' simulmask",
    "uninstall=bash": "complete -r simulmask",
}


def answer(arguments: list[str], commands: Collection[str]) -> str:
    if "query=bash" in arguments:
        line = os.environ.get("COMP_LINE", "")
        *before, word = line[: int(os.environ.get("COMP_POINT", len(line)))].split(" ")
        offered = _candidates(list(filter(None, before[1:])), word, commands)
        # bash takes what follows = for a word of its own.
        return "\n".join(one[word.rfind("=") + 1 :] for one in offered if one.startswith(word))
    if script := next(filter(None, map(_SCRIPTS.get, arguments)), None):
        return script
    raise InputError('completion is for bash: eval "$(simulmask -sc install=bash)"')


def _candidates(before: list[str], word: str, commands: Collection[str]) -> Iterator[str]:
    if not before or before[0] not in commands:
        yield from (f"{name} " for name in commands if not before)
        return
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        named = compose(before[0], return_hydra_config=True).hydra.runtime.choices
        choices = {group: [f"{group}={one}" for one in options(group)] for group in named}
        chosen = [one for one in before if one in choices.get(one.partition("=")[0], ())]
        settings: Any = OmegaConf.to_container(compose(before[0], chosen))
    if "=" in word:
        yield from (f"{one} " for one in choices.get(word.partition("=")[0], ()))
    else:
        yield from sorted(
            {f"{key}=" for key in (*flatten(settings), *filter(choices.get, choices))}
        )
