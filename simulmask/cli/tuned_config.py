"""A tuned system as configs: a folder for `--config-dir`, and a file for simulstream."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from simulmask.cli.stored_settings import as_text
from simulmask.config.decoding import DecodingConfig
from simulmask.files import write_whole
from simulmask.runs.outputs import OutputFolder

OWNER, PROCESSOR = "tuning", "simulstream.yaml"
# Each gets a file of its own, so that typing `search=beam` still replaces the whole of it.
_GROUPS = "model", "policy", "search", "segment", "recogniser"
_OPTION = "conf/{}/tuned.yaml".format
FILES = PROCESSOR, *map(_OPTION, ("experiment", *_GROUPS))


def write(folder: Path, config: Mapping[str, Any], title: str) -> Path:
    """Of a run's config, all that decides the output but the data. Gives the folder of configs."""
    names = [
        name for name in DecodingConfig.defaults() if name not in DecodingConfig.free_settings()
    ]
    system = {name: as_text(config[name]) for name in names}
    groups = {group: own for group in _GROUPS if (own := system.pop(group))}
    defaults = [{f"override /{group}": "tuned"} for group in groups]
    contents = {_OPTION(group): own for group, own in groups.items()}
    contents[_OPTION("experiment")] = {"defaults": defaults, **system}
    contents[PROCESSOR] = {
        "type": "simulmask.SimulstreamProcessor",
        "speech_chunk_size": config["speech"]["step"],
        "settings": [f"--config-dir={folder.resolve() / 'conf'}", "experiment=tuned"],
    }
    outputs = OutputFolder(folder, OWNER)
    with outputs.locked(), outputs.drafting(removing=FILES) as draft:
        for name, content in contents.items():
            package = "# @package _global_\n" * ("defaults" in content)
            text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            write_whole(draft / name, [package, f"# {title}\n", text])
    return folder / "conf"
