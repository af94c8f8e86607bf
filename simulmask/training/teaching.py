"""Distillation: a teacher's translations take the place of the references."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from simulmask.config.commands import TrainConfig
from simulmask.corpora.corpus import Corpus
from simulmask.errors import InputError
from simulmask.evaluation.ranks import join_ranks
from simulmask.evaluation.run import evaluate
from simulmask.models.setup import Setup
from simulmask.policies import Offline
from simulmask.runs.run import Run
from simulmask.training.pairs import Pairs
from simulmask.translator import Translator

# Translates a corpus between the setup's languages into a run folder, which it may overwrite.
Teacher = Callable[[Corpus, Setup, Path, bool], Run]


def taught(
    corpus: Corpus, setup: Setup, teacher: Teacher, folder: Path, *, overwrite: bool, timed: bool
) -> Corpus:
    """A line whose translation was cut off gets none, and so is skipped.

    Args:
        timed: each word is also aligned to the last one that the teacher had read by then.
    """
    bare = replace(corpus, references=None, more_references=(), alignments=None, docids=None)
    lines = Pairs(bare, setup).lines
    asked = bare.subset(lines), setup, folder
    try:
        run = teacher(*asked, False)
    except InputError:  # an equal run is worth keeping, even under `overwrite`
        if not (overwrite and folder.exists()):
            raise
        run = teacher(*asked, True)
    if failed := [line for line in run.logged if line.error]:
        raise InputError(
            f"the teacher failed on {len(failed)} sentence(s), which a rerun tries again; "
            f"{corpus.label(lines[failed[0].index])}: {failed[0].error}"
        )
    references, links = ([""] * len(corpus.sources) for _ in range(2))
    for own in (line for line in run.logged if not line.capped):
        references[lines[own.index]] = own.prediction
        read = (int(min(delay, own.source_length)) for delay in own.delays)
        links[lines[own.index]] = " ".join(f"{due - 1}-{word}" for word, due in enumerate(read))
    alignments = links if timed else None
    return replace(corpus, references=references, more_references=(), alignments=alignments)


def teach(
    teacher: Any, config: TrainConfig, corpus: Corpus, pupil: Setup, folder: Path, overwrite: bool
) -> Run:
    """A `Teacher`, once it has the first two: a `Translator`, a model's name, or "self"."""
    task, model, rows = pupil.task, config.model, corpus.fields or ()
    pair: dict[str, Any] = {"source_lang": task.source.code, "target_lang": task.target.code}
    if not isinstance(teacher, Translator):
        teacher = Translator.from_pretrained(
            model.name if teacher == "self" else teacher,
            policy=Offline(),
            device=join_ranks().device(config.device),
            dtype=model.dtype,
            trust_remote_code=model.trust_remote_code,
            **pair,
        )
    columns: dict[str, Any] = {name: [row[name] for row in rows] for name in next(iter(rows), ())}
    columns |= zip(pair, zip(*corpus.languages or (), strict=True), strict=False)
    return evaluate(
        teacher,
        corpus.sources,
        columns=columns,
        output_dir=folder,
        overwrite=overwrite,
        accept=config.data.accept,
        **pair,
    )
