"""simulmask eval"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulmask.cli import build
from simulmask.cli.output import print_scores
from simulmask.cli.stored_settings import as_begun
from simulmask.config.commands import EvalConfig
from simulmask.corpora.corpus import Corpus
from simulmask.errors import InputError
from simulmask.files import require_writable_folder
from simulmask.hashing import digest
from simulmask.speech.recogniser import Recording
from simulmask.text.languages import Language
from simulmask.warning import warn

if TYPE_CHECKING:
    from simulmask.evaluation.run import Evaluation


def run(config: EvalConfig) -> None:
    job = prepare(config)
    finished = job.run(partial(build.translator, job.config))
    if job.ranks.leads:
        task = job.setup.task
        pair = f"{task.source.code} to {task.target.code}"
        pair = "languages by row" if job.corpus.languages else pair
        print(config.model.name, pair, job.corpus.name, sep=", ")
        print_scores(finished.scores)
        print(f"{'Saved' if job.translated else 'Already finished'} in {finished.path}")
        job.tell_of_failures(finished)


def prepare(config: EvalConfig) -> "Evaluation":
    """Its data is read and its languages are found, but no weights load."""
    config = as_begun(config)
    policy = build.check_settings(config)
    data = config.data
    if config.source_rate and (data.timestamps or data.segments or data.audio):
        raise InputError("source_rate is for text without times: leave it out")
    segmenter = build.segmenter(config, is_timed=config.data.is_timed)
    metrics = build.metrics(config.metrics)
    read = config.data.sentences if segmenter.keeps_lines else config.data.documents
    corpus = read(lambda: build.languages(config))
    has_folder = config.about_file and not Path(config.about_file).expanduser().is_file()
    if data.docids and segmenter.keeps_lines and not (segmenter.context or has_folder):
        raise InputError(
            "data.docids needs segment=auto, a segment.context, or a folder as about_file"
        )
    require_writable_folder(Path(config.output_dir).expanduser())

    from simulmask.evaluation.language import began_in, language_found_in
    from simulmask.evaluation.ranks import join_ranks
    from simulmask.evaluation.recordings import Recordings
    from simulmask.evaluation.run import Evaluation

    ranks = join_ranks()
    config = _with_languages_of(corpus, replace(config, device=ranks.device(config.device)))
    named, resumed = config, None if config.overwrite else config.output_dir
    if data.source or data.dataset:
        find = partial(language_found_in, corpus, accept=data.accept, resumed=resumed)
        config = build.with_source_found(config, corpus.name, find)
    elif data.audio and not began_in(build.languages(config)[0], resumed):
        config = build.with_spoken_language(config, corpus.name, corpus.sources)
    if config is not named:  # words are counted by the language
        corpus = read(lambda: build.languages(config))
    setup = build.setup_as_in(config.run, config, has_sound=bool(data.audio))
    if data.audio:
        config = build.with_recogniser(config, setup)
    if data.transcript and setup.family.hears:
        raise InputError("data.transcript judges a recogniser, and a model that hears has none")
    inputs = build.named_files(replace(config, run=None))
    said = data.transcripts(setup.task.source, by_line=segmenter.keeps_lines)
    digests = (
        {"the transcript": digest(map(str, said.segments or said.references or ()))} if said else {}
    )
    job = Evaluation(config, corpus, setup, segmenter, policy, metrics, inputs, digests)
    if config.data.audio:
        recogniser = build.recogniser(config, setup)
        for path in dict.fromkeys(corpus.sources):  # it may refuse one, before any model loads
            recogniser.listener(Recording(setup.task.source, path))
        recordings = Recordings(recogniser, segmenter, config.speech.step, data.catch_up, said)
        job.translate = recordings.translate
    return job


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
