"""simulmask eval"""

from dataclasses import asdict
from typing import cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.output import print_scores, warn
from simulmask.cli.schema import EvalConfig
from simulmask.data.corpus import Corpus
from simulmask.errors import InputError
from simulmask.experiments.tracking import track
from simulmask.scoring.run_folder import RunFolder


def run(settings: DictConfig) -> None:
    config = cast(EvalConfig, OmegaConf.to_object(settings))
    build.check_settings(config)
    data = config.data
    if data.reference and not data.source:
        raise InputError("data.reference needs a data.source")
    corpus = None if data.source is None else Corpus.read(data.source, data.reference, data.limit)
    folder = RunFolder(build.output_dir(config.output_dir))
    folder.check_free(overwrite=config.overwrite)

    from simulmask.experiments.evaluation import check_corpus, evaluate

    setup = build.setup(config, build.card(config.model), config.cache)
    request = setup.request
    corpus = corpus or Corpus.sample(request.source, request.target, data.limit)
    check_corpus(corpus, setup)
    if lines := corpus.half_empty_lines():
        warn(f"{len(lines)} line(s) are empty in one file only, the first being line {lines[0]}")
    scores = evaluate(build.translator(config, setup), corpus, folder, asdict(config))
    with track(config.wandb, folder.path, asdict(config)) as tracker:
        tracker.log(scores.metrics | scores.totals)
    print(f"{config.model.name}, {request.source.code} to {request.target.code}, {corpus.name}")
    print_scores(scores)
    print(f"Saved in {folder.path}")
