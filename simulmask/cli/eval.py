"""simulmask eval"""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.output import print_scores, warn
from simulmask.cli.schema import EvalConfig
from simulmask.data.audio import content_digest
from simulmask.data.corpus import Corpus
from simulmask.data.files import require_writable_folder
from simulmask.data.glossary import read_glossary
from simulmask.data.identity import Identity, code_digests, digest, flatten
from simulmask.errors import InputError
from simulmask.experiments.tracking import TrackingOptions, crashes_logged, log_evaluation
from simulmask.scoring.run_folder import RunFolder
from simulmask.scoring.run_writer import RunWriter
from simulmask.scoring.scores import check_source_rate
from simulmask.text.segmenter import Segmenter

if TYPE_CHECKING:
    from simulmask.experiments.evaluation import Translate
    from simulmask.models.setup import Setup

# A resumed run may change these.
_FREE_SETTINGS = (
    "output_dir",
    "overwrite",
    "device",
    "batch_size",
    "cuda_graphs",
    "wandb.",
    "comet.",
    "source_rate",
)
# These count by what they resolve to, not by how they were typed.
_RESOLVED_SETTINGS = (
    *("data.", "model.", "prompt.", "source_lang", "target_lang", "cache", "positions"),
    *("segment", "speech."),
)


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

    from simulmask.experiments.corpus_decoding import check_corpus
    from simulmask.experiments.evaluation import Evaluation
    from simulmask.experiments.ranks import join_ranks

    ranks = join_ranks()
    output_dir = ranks.from_leader(config.output_dir)  # by default it is named by the clock
    config = replace(config, device=ranks.device(config.device), output_dir=output_dir)
    folder = RunFolder(Path(output_dir).expanduser(), build.named_files(config))
    setup = build.setup(config, build.card(config.model), config.cache)
    check_corpus(corpus, setup, segmenter)
    if ranks.leads:
        build.warn_of_doubts(corpus, setup)
    notes = {"source_rate": config.source_rate, "config": asdict(config)}
    identity, translate = _identity(config, setup, corpus), _way(config, setup, segmenter)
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
    request = setup.request
    print(f"{config.model.name}, {request.source.code} to {request.target.code}, {corpus.name}")
    print_scores(finished.scores)
    print(f"{'Saved' if translated else 'Already finished'} in {folder.path}")
    if failed:
        first = job.first_failure(finished.logged)
        if has_failed:
            raise InputError(f"every sentence failed; {first}")
        warn(f"{failed} sentence(s) failed, and are tried again on a rerun; {first}")


def _way(config: EvalConfig, setup: "Setup", segmenter: Segmenter) -> "Translate":
    from simulmask.experiments.corpus_decoding import translate_corpus
    from simulmask.experiments.recordings import translate_recordings

    if config.data.audio:
        transcriber = build.transcriber(config, setup.request.source)
        return partial(translate_recordings, transcriber=transcriber, segmenter=segmenter)
    return partial(translate_corpus, segmenter=None if segmenter.keeps_lines else segmenter)


def _identity(config: EvalConfig, setup: "Setup", corpus: Corpus) -> Identity:
    """All that decides the output, with `auto` and `null` resolved."""
    from simulmask.models.fingerprint import fingerprint, part_fingerprints
    from simulmask.models.hardware import choose_device, choose_dtype

    request, glossary = setup.request, config.logits.glossary
    dtype = choose_dtype(config.model.dtype, choose_device(config.device))
    terms = read_glossary(glossary, request.source, request.target) if glossary else None
    segmenter = build.segmenter(config, is_timed=config.data.is_timed)
    if corpus.is_speech:
        corpus = replace(corpus, sources=list(map(content_digest, corpus.sources)))
    name = build.model_name(config.model)
    digests = part_fingerprints(name, setup.card) | code_digests(asdict(config))
    if code_digests(config.segment):  # it need not keep its arguments as fields
        digests["the segmenter's settings"] = digest([json.dumps(config.segment, sort_keys=True)])
    if corpus.is_speech:
        digests["the speech model"] = fingerprint(config.speech.model)
    settings = {
        "segment._target_": type(segmenter).__name__,
        **flatten({"segment": asdict(segmenter)}),
        **flatten({"speech": asdict(config.speech)} if corpus.is_speech else {}),
        "data": corpus.digest(),
        "model": fingerprint(name),
        "model.dtype": str(dtype).removeprefix("torch."),
        "model.weights": "int8" if config.model.weights.lower() == "int8" else "exact",
        "model.ignore_checkpoint": config.model.ignore_checkpoint,
        "source_lang": request.source.code,
        "target_lang": request.target.code,
        "cache": str(request.cache),
        "positions": request.positions,
        **flatten({"prompt": asdict(request.wording)}),
        **flatten(asdict(config), without=(*_FREE_SETTINGS, *_RESOLVED_SETTINGS)),
        "logits.glossary": terms and digest(map(str, terms)),
    }
    return Identity(settings, digests)
