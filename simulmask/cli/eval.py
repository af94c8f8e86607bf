"""simulmask eval"""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.output import print_scores, warn
from simulmask.cli.schema import EvalConfig
from simulmask.data.corpus import Corpus
from simulmask.data.files import require_writable_folder
from simulmask.errors import InputError
from simulmask.scoring.run_folder import RunFolder
from simulmask.scoring.run_writer import RunWriter
from simulmask.scoring.scores import check_source_rate
from simulmask.text.languages import Language
from simulmask.text.segmenter import Segmenter
from simulmask.tracking import TrackingOptions, crashes_logged, log_evaluation

if TYPE_CHECKING:
    from simulmask.evaluation.run import Translate
    from simulmask.models.setup import Setup


def run(settings: DictConfig) -> None:
    config = cast(EvalConfig, OmegaConf.to_object(settings))
    build.check_settings(config)
    check_source_rate(config.source_rate)
    if config.source_rate and (config.data.timestamps or config.data.audio):
        raise InputError("source_rate is for text without times: leave it out")
    segmenter = build.segmenter(config, is_timed=config.data.is_timed)
    if segmenter.keeps_lines and segmenter.context:
        raise InputError("eval translates lines apart: segment.context needs segment=auto")
    read = config.data.sentences if segmenter.keeps_lines else config.data.documents
    corpus = read(lambda: build.languages(config))
    require_writable_folder(Path(config.output_dir).expanduser())

    from simulmask.evaluation.corpus import check_corpus
    from simulmask.evaluation.ranks import join_ranks
    from simulmask.evaluation.run import Evaluation, prompted_as_stored, run_identity

    ranks = join_ranks()
    output_dir = ranks.from_leader(config.output_dir)  # by default it is named by the clock
    config = replace(config, device=ranks.device(config.device), output_dir=output_dir)
    folder = RunFolder(Path(output_dir).expanduser(), build.named_files(config))
    config = _with_languages_of(corpus, config)
    setup = build.setup(config, config.cache)
    if not config.overwrite:
        setup = prompted_as_stored(setup, folder.record())
    corpus = corpus.with_default_languages(setup.request.source, setup.request.target)
    check_corpus(corpus, setup, segmenter)
    if ranks.leads:
        build.warn_of_doubts(corpus, setup)
    notes = {"source_rate": config.source_rate, "config": asdict(config)}
    identity = run_identity(
        asdict(config), build.model_name(config.model), setup, corpus, segmenter
    )
    translate = _way(config, setup, segmenter)
    job = Evaluation(corpus, RunWriter(folder), identity, notes, ranks, translate)
    tracking = config.wandb if ranks.leads else TrackingOptions()
    with crashes_logged(tracking, folder.path, asdict(config)):
        translated = job.run(lambda: build.translator(config, setup), overwrite=config.overwrite)
    if not ranks.leads:
        return

    finished = folder.score(source_rate=config.source_rate, comet=config.comet)
    failed = sum(bool(one.error) for one in finished.logged)
    has_failed = failed == sum(map(bool, corpus.sources))
    log_evaluation(config.wandb, finished, asdict(config), has_failed=has_failed)
    pair = f"{setup.request.source.code} to {setup.request.target.code}"
    print(
        config.model.name, "languages by row" if corpus.languages else pair, corpus.name, sep=", "
    )
    print_scores(finished.scores)
    print(f"{'Saved' if translated else 'Already finished'} in {folder.path}")
    if failed:
        first = job.first_failure(finished.logged)
        if has_failed:
            raise InputError(f"every sentence failed; {first}")
        warn(f"{failed} sentence(s) failed, and are tried again on a rerun; {first}")


def _with_languages_of(corpus: Corpus, config: EvalConfig) -> EvalConfig:
    """A language that every row names needs no setting, and outranks one."""
    columns = zip(*corpus.languages or (), strict=True)
    changes: dict[str, Any] = {}
    for name, codes in zip(("source_lang", "target_lang"), columns, strict=False):
        if all(codes):
            changes[name] = codes[0]
            if (given := getattr(config, name)) and {Language.from_code(given).code} != {*codes}:
                warn(f"{name}={given} has no effect: every row of {corpus.name} names its own")
    return replace(config, **changes)


def _way(config: EvalConfig, setup: "Setup", segmenter: Segmenter) -> "Translate":
    from simulmask.evaluation.corpus import translate_corpus
    from simulmask.evaluation.recordings import translate_recordings

    if config.data.audio:
        transcriber = build.transcriber(config, setup.request.source)
        return partial(translate_recordings, transcriber=transcriber, segmenter=segmenter)
    return partial(translate_corpus, segmenter=None if segmenter.keeps_lines else segmenter)
