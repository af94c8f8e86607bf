"""simulmask score"""

from pathlib import Path
from typing import cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli.output import print_scores
from simulmask.cli.schema import ScoreConfig
from simulmask.scoring.run_folder import RunFolder


def run(settings: DictConfig) -> None:
    config = cast(ScoreConfig, OmegaConf.to_object(settings))
    path = Path(config.run).expanduser()
    folder = RunFolder(path.parent if path.name == "instances.log" else path)
    print_scores(folder.score(config.target_lang))
