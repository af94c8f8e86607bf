"""An evaluation run: started, resumed or found finished, by one process or several."""

import platform
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm import tqdm

from simulmask import __version__
from simulmask.config.commands import EvalConfig, EvalOptions, TrackingOptions
from simulmask.config.task import PromptConfig
from simulmask.corpora.corpus import Corpus, Texts
from simulmask.corpora.documents import join_lines
from simulmask.corpora.doubts import check_in_step, check_scorable, check_sides
from simulmask.corpora.evaluation_data import EvaluationData
from simulmask.declaring import takes
from simulmask.decoding.settings import Settings
from simulmask.errors import InputError
from simulmask.evaluation.about import with_abouts
from simulmask.evaluation.corpus import check_corpus, translate_corpus
from simulmask.evaluation.identity import (
    memory_digests,
    prompted_as_stored,
    run_identity,
    training_of,
)
from simulmask.evaluation.language import language_found_in
from simulmask.evaluation.ranks import join_ranks
from simulmask.files import require_writable_folder
from simulmask.models.fingerprints import handed_files
from simulmask.models.setup import Setup
from simulmask.models.source_language import setup_for_found
from simulmask.policies import Policy, WaitK
from simulmask.runs import older
from simulmask.runs.description import describe
from simulmask.runs.folder import LOG, RunFolder
from simulmask.runs.identity import HANDED_FILE, Identity
from simulmask.runs.own_metrics import check_names
from simulmask.runs.run import Run
from simulmask.runs.writer import RunWriter
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.metrics import Metric, as_metrics
from simulmask.scoring.options import ScoringOptions
from simulmask.text.segmenter import Lines, Segmenter
from simulmask.tracking import crashes_logged, log_evaluation
from simulmask.translator import Translator
from simulmask.warning import accepted, collected_warnings, collecting_warnings, warn

Translate = Callable[[Translator, Corpus, list[int], int], Iterator[Instance]]


@collecting_warnings()
@takes(Settings, EvalOptions)
def evaluate(
    translator: Translator,
    sources: Texts,
    references: Texts | Sequence[Sequence[str]] | None = None,
    *,
    output_dir: str | Path | None = None,
    metrics: Any = (),
    columns: Mapping[str, Sequence[Any]] | None = None,
    segmenter: Segmenter | None = None,
    accept: Sequence[str] = (),
    **settings: Any,
) -> Run:
    """Translate a corpus into a run folder and score it, as `simulmask eval` does.

    The same call resumes a run that was cut short, and only scores one that is finished.

    Args:
        sources, references: lists of texts, or files with one on each line. A sentence's
            reference may be a list of several.
        output_dir: by default a new folder under `runs`.
        metrics: more to measure: each a `Metric`, or a function of an `Output`.
        columns: per name, a value for each sentence. They become its `fields`.
        segmenter: with `Auto()`, the sentences are joined and translated as one talk.
        accept: the doubts about the corpus that are meant, as `data.accept`.
        **settings: `Settings` in place of the translator's; and the command's `overwrite`,
            `source_rate`, `resegment` and `wandb`, which is a mapping.

    Example:
        >>> run = evaluate(translator, ["Thanks"], ["Vielen Dank"], output_dir=folder / "run")
        >>> run.scores["LAAL"], run.sentences[0].prediction
        (1.0, 'Vielen Dank')
    """
    scoring = {
        key: value for key, value in EvalOptions.take_from(settings).items() if value is not None
    }
    own, segmenter = translator.settings.override(**settings), segmenter or Lines()
    if output_dir and not scoring.get("overwrite"):
        own = _as_begun(own, Path(output_dir).expanduser(), settings)
    setup = translator.setup.varied(own.source_lang, own.target_lang, own.prompt)
    corpus = Corpus.of(sources, references, columns=columns)
    if setup.task.source_is_assumed:
        resumed = None if scoring.get("overwrite") else output_dir
        pair = setup.task.source, setup.task.target
        if found := language_found_in(corpus, pair, accepted(accept), resumed):
            setup = setup_for_found(found, corpus.name, pair, setup.varied)
    setup = setup.amended(fields={**setup.task.fields, **own.fields}) if own.fields else setup
    task, digests = setup.task, memory_digests(translator)
    resolved: dict[str, Any] = {
        "model": replace(translator.config.model, dtype=translator.dtype),
        "device": str(translator.device),
        "source_lang": task.source.code,
        "target_lang": task.target.code,
        "prompt": PromptConfig.of(task.wording),
        "fields": task.fields,
        "cache": task.cache,
        "positions": task.positions,
        "segment": segmenter,
    }
    seed = (given := vars(own).copy()).pop("seed")
    config = EvalConfig(
        **vars(translator.config) | given | resolved,
        output_dir=str(output_dir or new_run_folder()),
        data=EvaluationData(accept=accept),
        **scoring,
    )
    check_in_step(corpus, config.data.accept)
    if not segmenter.keeps_lines:
        corpus = join_lines(corpus, task.source, task.target)
    for text in translator.setup.warnings:
        warn(text)
    files = [
        Path(texts).expanduser() for texts in (sources, references) if isinstance(texts, str | Path)
    ]
    job = Evaluation(
        config, corpus, setup, segmenter, own.policy or WaitK(), as_metrics(metrics), files, digests
    )
    if seed is not None and "seed" in job.described["search"]:
        job.described["search"]["seed"] = seed
    elif seed is not None:
        digests["the seed"] = str(seed)
    run = job.run(lambda setup: translator.twin(setup, own))
    job.tell_of_failures(run)
    return run


def _as_begun(own: Settings, folder: Path, passed: Mapping[str, Any]) -> Settings:
    given = [key for key, value in passed.items() if value is not None]
    policy = own.policy or WaitK()
    protect, fields = older.as_begun(RunFolder(folder).record(), own.protect, policy, given)
    if fields:
        vars(policy := copy(policy)).update(fields)
    return replace(own, protect=protect, policy=policy)


@dataclass
class Evaluation:
    """What `evaluate` and the command have in common: a config, and the objects that it names."""

    config: EvalConfig
    corpus: Corpus
    setup: Setup
    segmenter: Segmenter
    policy: Policy
    metrics: Sequence[Metric]
    inputs: Collection[Path]
    digests: dict[str, str] = field(default_factory=dict)  # of what `config` cannot name
    translate: Translate | None = None  # for a corpus that is not text
    translated: int = 0  # sentences that `run` had left to do; with none, no model loads

    def __post_init__(self) -> None:
        self.ranks = join_ranks()
        # By default it is named by the clock.
        self.path = self.ranks.from_leader(Path(self.config.output_dir).expanduser())
        self.described = describe(self.config.to_mapping(), self.digests)

    def run(self, load: Callable[[Setup], Translator]) -> Run:
        config, overwrite = self.config, self.config.overwrite
        options = ScoringOptions(resegment=config.resegment, source_rate=config.source_rate)
        check_names(self.metrics)
        require_writable_folder(self.path)
        folder, leads = RunFolder(self.path, self.inputs, options), self.ranks.leads
        for text in self.setup.warnings:  # its model may have been loaded for an earlier run
            warn(text)
        stored = {} if overwrite else folder.record()
        self.setup = prompted_as_stored(self.setup, stored)
        task = self.setup.task
        self.corpus = self.corpus.with_default_languages(task.source, task.target)
        self.corpus = with_abouts(self.corpus, self.setup, config.about, config.about_file)
        check_corpus(self.corpus, self.setup, self.segmenter)
        check_sides(self.corpus, task.source, task.target, config.data.accept)
        check_scorable(self.corpus, config.data.accept)
        handed = (name for name in stored.get("digests", ()) if name.startswith(HANDED_FILE))
        names = [name.removeprefix(f"{HANDED_FILE} ") for name in handed]
        digests = {**self.digests, **handed_files(self.setup.card, self.policy, names)}
        identity = run_identity(self.described, self.setup, self.corpus, self.segmenter, digests)
        with crashes_logged(
            config.wandb if leads else TrackingOptions(), self.path, self.described
        ):
            self._complete(RunWriter(folder), identity, partial(load, self.setup), overwrite)

        run = folder.score(comet=config.comet, metrics=self.metrics) if leads else None
        if run:
            log_evaluation(config.wandb, run, self.described, has_failed=_all_failed(run.logged))
        self.ranks.wait_for_all()
        return run or folder.load()

    def tell_of_failures(self, run: Run) -> None:
        if any(line.error for line in run.logged):
            first = self._first_failure(run.logged)
            if _all_failed(run.logged):
                raise InputError(f"every sentence failed; {first}")
            print(f"A rerun tries the failed sentences again; {first}", file=sys.stderr)

    def _complete(
        self, writer: RunWriter, identity: Identity, load: Callable[[], Translator], overwrite: bool
    ) -> None:
        ranks, outputs = self.ranks, writer.folder.outputs
        writer.folder.check(identity, overwrite=overwrite)
        # A new folder is made only once the model has loaded.
        translator = None if ranks.from_leader(outputs.path.exists()) else load()
        with outputs.locked() if ranks.leads else nullcontext():
            todo = []
            if ranks.leads:
                writer.folder.check(identity, overwrite=overwrite)  # now that it cannot change
                if overwrite and outputs.written():
                    writer = RunWriter(writer.folder.successor(identity))
                todo = writer.missing(len(self.corpus.sources))
            writer, todo = ranks.from_leader((writer, todo))
            if todo:
                asked = set(self.setup.card.asked_files)
                self._translate(translator or load(), writer, identity, todo)
                # A policy may keep `find`, and call it only while it decodes.
                later = handed_files(
                    self.setup.card, self.policy, self.setup.card.asked_files - asked
                )
                identity = replace(identity, digests=later | dict(identity.digests))
            self.translated = len(todo)
            if ranks.leads:
                writer.finish(identity.to_record() | self._cautions(writer))
            if ranks.leads and writer.folder.path != outputs.path:
                if _all_failed(logged := read_instances(writer.folder.path / LOG)):
                    first = self._first_failure(logged)
                    raise InputError(f"every sentence failed, so the earlier run stays; {first}")
                outputs.succeed()

    def _translate(
        self, translator: Translator, writer: RunWriter, identity: Identity, todo: list[int]
    ) -> None:
        ranks, total = self.ranks, len(self.corpus.sources)
        if ranks.leads:
            record = self._record(translator) | identity.to_record()
            writer.start(record | self._cautions(writer) | older.marks(writer.folder.record()))
            if len(todo) < total:
                print(f"Resuming: {len(todo)} of {total} sentences are left", file=sys.stderr)
        ranks.wait_for_all()
        own = todo[ranks.rank :: ranks.count]
        translate = self.translate or partial(translate_corpus, segmenter=self.segmenter)
        instances = translate(translator, self.corpus, own, ranks.count)
        is_hidden = not (ranks.leads and sys.stderr.isatty())
        bar = tqdm(instances, total=len(own), unit=" lines", leave=False, disable=is_hidden)
        writer.append(bar, ranks.rank)
        ranks.wait_for_all()

    def _cautions(self, writer: RunWriter) -> dict[str, list[str]]:
        """The warnings of every start of the run, and the doubts that were accepted."""
        warnings = [*writer.folder.record().get("warnings", ()), *collected_warnings()]
        return {"warnings": list(dict.fromkeys(warnings)), "accept": self.config.data.accept}

    def _first_failure(self, logged: Sequence[Instance]) -> str:
        """Names it. If a user's code raised it, their traceback is printed."""
        first = next(line for line in logged if line.error)
        print(first.traceback or "", end="", file=sys.stderr)
        return f"{self.corpus.label(first.index)}: {first.error}"

    def _record(self, translator: Translator) -> dict[str, Any]:
        setup = translator.setup
        training = training_of(self.config.model.name) if setup.card.record else None
        return {
            "source_lang": setup.task.source.code,
            "target_lang": setup.task.target.code,
            "cache": str(setup.task.cache),
            "positions": setup.task.positions,
            "device": str(translator.device),
            "dtype": translator.dtype,
            "prompt": setup.layout.prompt.describe(setup.vocabulary),
            "prompt_edition": setup.task.edition,
            "tier": "remote" if self.config.model.url else setup.card.admission.tier,
            "source_type": "speech" if self.corpus.is_speech else "text",
            "corpus": self.corpus.name,
            "sentences": len(self.corpus.sources),
            "versions": {
                "simulmask": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("torch", "transformers", "sacrebleu")},
            },
            **{key: self.described[key] for key in ("source_rate", "resegment")},
            "config": self.described,
        } | ({"training": training} if training else {})


def _all_failed(logged: Sequence[Instance]) -> bool:
    return all(line.error for line in logged if line.source)


def new_run_folder() -> str:
    """For want of an `output_dir`."""
    return f"runs/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
