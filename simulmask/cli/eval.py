"""simulmask eval"""

from dataclasses import asdict
from pathlib import Path
from typing import cast
from urllib.parse import quote

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.output import print_scores, warn
from simulmask.cli.schema import EvalConfig
from simulmask.data.corpus import Corpus
from simulmask.errors import InputError
from simulmask.scoring.run_folder import RunFolder


def run(settings: DictConfig) -> None:
    config = cast(EvalConfig, OmegaConf.to_object(settings))
    build.check_settings(config)
    data = config.data
    if data.reference and not data.source:
        raise InputError("data.reference needs a data.source")
    corpus = None if data.source is None else Corpus.read(data.source, data.reference, data.limit)
    folder = RunFolder(Path(config.output_dir).expanduser() / _sweep_folder())
    folder.check_free(overwrite=config.overwrite)

    from simulmask.experiments.evaluation import check_corpus, evaluate

    setup = build.setup(config)
    request = setup.request
    corpus = corpus or Corpus.sample(request.source, request.target, data.limit)
    check_corpus(corpus, setup)
    if lines := corpus.half_empty_lines():
        warn(f"{len(lines)} line(s) are empty in one file only, the first being line {lines[0]}")
    scores = evaluate(build.translator(config, setup), corpus, folder, asdict(config))
    print(f"{config.model.name}, {request.source.code} to {request.target.code}, {corpus.name}")
    print_scores(scores)
    print(f"Saved in {folder.path}")


def _sweep_folder() -> str:
    """Under -m, a name made of the settings that vary: `policy.k=3,target_lang=de`."""
    hydra = HydraConfig.get()
    if hydra.mode is not RunMode.MULTIRUN:
        return ""
    parse = OverridesParser.create().parse_overrides
    # A job knows only its own values; the sweep's are in the file that Hydra wrote at its start.
    sweep = OmegaConf.load(Path(hydra.sweep.dir) / "multirun.yaml").hydra.overrides.task
    swept = {one.key_or_group for one in parse(list(sweep)) if one.is_sweep_override()}
    return ",".join(
        f"{one.key_or_group}={quote(str(one.value()), safe='')}"
        for one in parse(list(hydra.overrides.task))
        if one.key_or_group in swept
    )
