"""simulmask score"""

from pathlib import Path

from simulmask.cli import build
from simulmask.cli.output import print_comparison, print_scores
from simulmask.config.commands import ScoreConfig
from simulmask.corpora.options import listed
from simulmask.runs.folder import RunFolder
from simulmask.scoring.options import ScoringOptions
from simulmask.scoring.word_rates import AnticipationRate, HallucinationRate

_RATES = HallucinationRate, AnticipationRate


def run(config: ScoreConfig) -> None:
    data = config.data
    options = ScoringOptions(data.segments, listed(data.reference), config.resegment, data.accept)
    folder, into = RunFolder.at(config.run, options), None
    if config.output_dir:
        into = RunFolder(Path(config.output_dir).expanduser(), [folder.log, *options.files])
    own = build.metrics(config.metrics)
    rates = [kind(config.alignment) for kind in _RATES] if config.alignment else []
    scored = folder.score(config.target_lang, config.source_rate, config.comet, into, own + rates)
    print_scores(scored.scores)
    if folder.other_log:
        print(f"Saved in {(into or folder).path}")
    if config.baseline:
        other = RunFolder.at(config.baseline, options)
        baseline = other.load(config.target_lang, config.source_rate)
        baseline.measure(own)
        p_values = scored.p_values(baseline)
        print(f"Against {config.baseline}, by the paired bootstrap:")
        print_comparison(scored.scores, baseline.scores, p_values)
