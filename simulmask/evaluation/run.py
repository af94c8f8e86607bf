"""An evaluation run: started, resumed or found finished, by one process or several."""

import platform
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm import tqdm

from simulmask import __version__
from simulmask.corpora.corpus import Corpus, Texts
from simulmask.corpora.documents import join_lines
from simulmask.corpora.doubts import check_in_step, check_scorable, check_sides
from simulmask.decoding.settings import takes_settings
from simulmask.errors import InputError
from simulmask.evaluation.corpus import check_corpus, translate_corpus
from simulmask.evaluation.identity import config_of, prompted_as_stored, run_identity, training_of
from simulmask.evaluation.ranks import Ranks, join_ranks
from simulmask.files import require_writable_folder
from simulmask.models.fingerprints import handed_files
from simulmask.models.setup import Setup
from simulmask.policies import Policy, WaitK
from simulmask.runs.folder import LOG, RunFolder
from simulmask.runs.identity import HANDED_FILE, Identity
from simulmask.runs.own_metrics import check_names
from simulmask.runs.run import Run
from simulmask.runs.writer import RunWriter
from simulmask.scoring.comet import Comet
from simulmask.scoring.instances import Instance, read_instances
from simulmask.scoring.long_form import LongForm
from simulmask.scoring.metrics import Metric, as_metrics
from simulmask.scoring.scores import check_source_rate
from simulmask.text.segmenter import Lines, Segmenter
from simulmask.tracking import TrackingOptions, crashes_logged, log_evaluation
from simulmask.translator import Translator
from simulmask.warning import accepted, collected_warnings, collecting_warnings, warn

Translate = Callable[[Translator, Corpus, list[int], int], Iterator[Instance]]


@collecting_warnings()
@takes_settings
def evaluate(
    translator: Translator,
    sources: Texts,
    references: Texts | Sequence[Sequence[str]] | None = None,
    *,
    output_dir: str | Path | None = None,
    metrics: Any = (),
    columns: Mapping[str, Sequence[Any]] | None = None,
    segmenter: Segmenter | None = None,
    source_rate: float | None = None,
    resegment: str | None = None,
    accept: Sequence[str] = (),
    overwrite: bool = False,
    wandb: Mapping[str, str] | None = None,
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
        source_rate: source words per minute, for lag in milliseconds.
        resegment: how a talk's output is cut into the references: `mwer`, the default, or `soft`.
        accept: the doubts about the corpus that are meant, as `data.accept`.
        overwrite: replace a run that was made with other settings.
        wandb: its `mode`, `project`, `entity` and `group`.
        **settings: `Settings` in place of the translator's.

    Example:
        >>> run = evaluate(translator, ["Thanks"], ["Vielen Dank"], output_dir=folder / "run")
        >>> run.scores["LAAL"], run.sentences[0].prediction
        (1.0, 'Vielen Dank')
    """
    check_source_rate(source_rate)
    own, segmenter = translator.settings.override(**settings), segmenter or Lines()
    setup = translator.setup.varied(own.source_lang, own.target_lang, own.prompt)
    setup = setup.amended(fields={**setup.task.fields, **own.fields}) if own.fields else setup
    corpus = Corpus.of(sources, references, columns=columns)
    check_in_step(corpus, accept := accepted(accept))
    for text in translator.setup.warnings:
        warn(text)
    if not segmenter.keeps_lines:
        corpus = join_lines(corpus, setup.task.source, setup.task.target)
    config, digests = config_of(translator, setup, own, segmenter)
    files = [one for one in (sources, references) if isinstance(one, str | Path)]
    job = Evaluation(
        corpus,
        setup,
        config | {"source_rate": source_rate, "resegment": resegment},
        Path(output_dir or f"runs/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}").expanduser(),
        segmenter=segmenter,
        metrics=as_metrics(metrics),
        tracking=TrackingOptions(**wandb or {}),
        inputs=[Path(one).expanduser() for one in files],
        digests=digests,
        ranks=join_ranks(),
        policy=own.policy or WaitK(),
        accept=accept,
    )
    run = job.run(lambda setup: translator.twin(setup, own), overwrite=overwrite)
    job.tell_of_failures(run)
    return run


@dataclass
class Evaluation:
    """What `evaluate` and the command have in common. `config` is in the command's terms."""

    corpus: Corpus
    setup: Setup
    config: Mapping[str, Any]
    path: Path
    segmenter: Segmenter
    metrics: Sequence[Metric] = ()
    tracking: TrackingOptions = field(default_factory=TrackingOptions)
    comet: Comet | None = None
    inputs: Collection[Path] = ()
    digests: Mapping[str, str] = field(default_factory=dict)  # of what `config` cannot name
    ranks: Ranks = field(default_factory=Ranks)
    policy: Policy = field(default_factory=WaitK)
    accept: Sequence[str] = ()
    translate: Translate | None = None  # for a corpus that is not text
    translated: int = 0  # sentences that `run` had left to do; with none, no model loads

    def run(self, load: Callable[[Setup], Translator], *, overwrite: bool = False) -> Run:
        long_form = LongForm(resegment=self.config["resegment"])
        check_names(self.metrics)
        self.path = self.ranks.from_leader(self.path)  # by default it is named by the clock
        require_writable_folder(self.path)
        folder, leads = RunFolder(self.path, self.inputs, long_form), self.ranks.leads
        for text in self.setup.warnings:  # its model may have been loaded for an earlier run
            warn(text)
        stored = {} if overwrite else folder.record()
        self.setup = prompted_as_stored(self.setup, stored)
        task = self.setup.task
        self.corpus = self.corpus.with_default_languages(task.source, task.target)
        check_corpus(self.corpus, self.setup, self.segmenter)
        check_sides(self.corpus, task.source, task.target, self.accept)
        check_scorable(self.corpus, self.accept)
        handed = (name for name in stored.get("digests", ()) if name.startswith(HANDED_FILE))
        names = [name.removeprefix(f"{HANDED_FILE} ") for name in handed]
        digests = {**self.digests, **handed_files(self.setup.card, self.policy, names)}
        identity = run_identity(self.config, self.setup, self.corpus, self.segmenter, digests)
        with crashes_logged(self.tracking if leads else TrackingOptions(), self.path, self.config):
            self._complete(RunWriter(folder), identity, partial(load, self.setup), overwrite)

        rate = self.config["source_rate"]
        run = folder.score(None, rate, self.comet, None, self.metrics) if leads else None
        if run:
            log_evaluation(self.tracking, run, self.config, has_failed=_all_failed(run.logged))
        self.ranks.wait_for_all()
        return run or folder.load(source_rate=rate)

    def tell_of_failures(self, run: Run) -> None:
        if any(one.error for one in run.logged):
            first = self._first_failure(run.logged)
            if _all_failed(run.logged):
                raise InputError(f"every sentence failed; {first}")
            print(f"A rerun tries the failed sentences again; {first}", file=sys.stderr)

    def _complete(
        self, writer: RunWriter, identity: Identity, load: Callable[[], Translator], overwrite: bool
    ) -> None:
        ranks, outputs = self.ranks, writer.folder.outputs
        writer.check(identity, overwrite=overwrite)
        # A new folder is made only once the model has loaded.
        translator = None if ranks.from_leader(outputs.path.exists()) else load()
        with outputs.locked() if ranks.leads else nullcontext():
            todo = []
            if ranks.leads:
                writer.check(identity, overwrite=overwrite)  # now that it cannot change
                if overwrite and outputs.written():
                    writer = writer.successor(identity)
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
            record = self._record(translator) | identity.to_record() | self._notes
            writer.start(record | self._cautions(writer))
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
        return {"warnings": list(dict.fromkeys(warnings)), "accept": list(self.accept)}

    def _first_failure(self, logged: Sequence[Instance]) -> str:
        """Names it. If a user's code raised it, their traceback is printed."""
        first = next(one for one in logged if one.error)
        print(first.traceback or "", end="", file=sys.stderr)
        return f"{self.corpus.label(first.index)}: {first.error}"

    def _record(self, translator: Translator) -> dict[str, Any]:
        setup = translator.setup
        return {
            "source_lang": setup.task.source.code,
            "target_lang": setup.task.target.code,
            "cache": str(setup.task.cache),
            "positions": setup.task.positions,
            "device": str(translator.device),
            "dtype": str(translator.model.dtype).removeprefix("torch."),
            "prompt": setup.layout.prompt.describe(setup.vocabulary),
            "prompt_edition": setup.task.edition,
            "tier": setup.card.admission.tier,
            "source_type": "speech" if self.corpus.is_speech else "text",
            "corpus": self.corpus.name,
            "sentences": len(self.corpus.sources),
            "versions": {
                "simulmask": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("torch", "transformers", "sacrebleu")},
            },
        }

    @property
    def _notes(self) -> dict[str, Any]:
        training = training_of(self.config["model"]["name"]) if self.setup.card.record else None
        notes = {key: self.config[key] for key in ("source_rate", "resegment")}
        notes["config"] = dict(self.config)
        return notes | ({"training": training} if training else {})


def _all_failed(logged: Sequence[Instance]) -> bool:
    return all(one.error for one in logged if one.source)
