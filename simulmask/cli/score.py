"""simulmask score"""

from pathlib import Path
from typing import cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.output import print_comparison, print_scores
from simulmask.cli.schema import ScoreConfig
from simulmask.corpora.options import listed
from simulmask.runs.folder import RunFolder
from simulmask.scoring.options import ScoringOptions
from simulmask.scoring.scores import check_source_rate
from simulmask.scoring.word_rates import AnticipationRate, HallucinationRate
from simulmask.warning import accepted

_RATES = HallucinationRate, AnticipationRate


def run(settings: DictConfig) -> None:
    config = cast(ScoreConfig, OmegaConf.to_object(settings))
    check_source_rate(config.source_rate)
    data = config.data
    long_form = ScoringOptions(
        data.segments, listed(data.reference), config.resegment, accepted(data.accept)
    )
    folder, into = RunFolder.at(config.run, long_form), None
    if config.output_dir:
        into = RunFolder(Path(config.output_dir).expanduser(), [folder.log, *long_form.files])
    own = build.metrics(config.metrics)
    rates = [kind(config.alignment) for kind in _RATES] if config.alignment else []
    scored = folder.score(config.target_lang, config.source_rate, config.comet, into, own + rates)
    print_scores(scored.scores)
    if folder.other_log:
        print(f"Saved in {(into or folder).path}")
    if config.baseline:
        other = RunFolder.at(config.baseline, long_form)
        baseline = other.load(config.target_lang, config.source_rate)
        baseline.measure(own)
        p_values = scored.p_values(baseline)
        print(f"Against {config.baseline}, by the paired bootstrap:")
        print_comparison(scored.scores, baseline.scores, p_values)
