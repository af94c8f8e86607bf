"""simulmask score"""

from typing import cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli.output import print_comparison, print_scores
from simulmask.cli.schema import ScoreConfig
from simulmask.errors import InputError
from simulmask.scoring.run_folder import RunFolder
from simulmask.scoring.scores import check_source_rate


def run(settings: DictConfig) -> None:
    config = cast(ScoreConfig, OmegaConf.to_object(settings))
    check_source_rate(config.source_rate)
    scored = RunFolder.at(config.run).score(config.target_lang, config.source_rate, config.comet)
    print_scores(scored.scores)
    if config.baseline:
        baseline = RunFolder.at(config.baseline).load(config.target_lang, config.source_rate)
        if baseline.test_set != scored.test_set:
            raise InputError(f"{config.baseline} has other sentences, so it cannot be paired")
        print(f"Against {config.baseline}, by the paired bootstrap:")
        print_comparison(scored.scores, baseline.scores)
