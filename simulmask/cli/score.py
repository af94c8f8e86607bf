"""simulmask score"""

from pathlib import Path

from simulmask.cli import build
from simulmask.cli.output import print_comparison, print_scores
from simulmask.config.commands import ScoreConfig
from simulmask.runs.folder import RunFolder
from simulmask.scoring.options import Scoring, ScoringOptions
from simulmask.scoring.word_rates import AnticipationRate, HallucinationRate

_RATES = HallucinationRate, AnticipationRate


def run(config: ScoreConfig) -> None:
    data, scoring = config.data, Scoring.take_from(vars(config).copy())
    options = ScoringOptions(
        **scoring, segments=data.segments, references=data.reference, accept=data.accept
    )
    folder, into = RunFolder.at(config.run, options), None
    if config.output_dir:
        into = RunFolder(Path(config.output_dir).expanduser(), [folder.log, *options.files])
    own = build.metrics(config.metrics)
    rates = [kind(config.alignment) for kind in _RATES] if config.alignment else []
    scored = folder.score(config.target_lang, config.comet, into, own + rates)
    print_scores(scored.scores)
    if folder.other_log:
        print(f"Saved in {(into or folder).path}")
    if config.baseline:
        other = RunFolder.at(config.baseline, options)
        baseline = other.load(config.target_lang)
        baseline.measure(own)
        p_values = scored.p_values(baseline)
        print(f"Against {config.baseline}, by the paired bootstrap:")
        print_comparison(scored.scores, baseline.scores, p_values)
