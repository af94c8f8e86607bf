"""What a run learns from: its corpora, who writes their targets, and how they become examples."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from simulmask.config.commands import TrainConfig
from simulmask.corpora.corpus import Corpus
from simulmask.corpora.doubts import check_sides
from simulmask.declaring import check
from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.training.examples import Examples
from simulmask.training.learners import Learners
from simulmask.training.methods import Method, OfflineTuning, SimulMask
from simulmask.training.pairs import Pairs, in_languages
from simulmask.training.rewards import QualityLessLag
from simulmask.training.schedules import AlignmentSchedule, Schedule, WaitKSchedule
from simulmask.training.teaching import Teacher, taught
from simulmask.training.turns import with_turns


@dataclass(frozen=True)
class Material:
    config: TrainConfig
    corpus: Corpus
    held_out: Corpus | None
    method: Method
    schedule: Schedule
    teacher: Teacher | None

    def check(self, learners: Learners) -> None:
        check("method", self.method, Method)
        check("schedule", self.schedule, Schedule)
        options, corpus, turns = self.config.train, self.corpus, self.config.data.turns
        if options.keep_best and not self.held_out:
            raise InputError("train.keep_best needs validation data")
        is_supervised = learners.takes_steps and learners.reward is None
        needs_targets = is_supervised or turns or isinstance(learners.reward, QualityLessLag)
        if needs_targets and not (corpus.references or self.teacher):
            raise InputError(f"{corpus.name} has no references: give data.reference, or a teacher")
        is_plain = type(self.schedule) is WaitKSchedule and self.schedule.k == WaitKSchedule().k
        if turns and (self.teacher or corpus.alignments or not is_plain):
            raise InputError("data.turns is the schedule: leave out any other, and the teacher")
        if self.teacher and corpus.alignments:
            raise InputError("data.alignment is of the references, which a teacher replaces")
        for own in filter(None, () if self.teacher else (corpus, self.held_out)):
            if self.schedule.needs_alignments != (own.alignments is not None):
                raise InputError("schedule=alignment and data.alignment go together")
        has_tape = type(self.method) is not SimulMask or options.end_marker is not None
        if learners.runs_as_it_is and (has_tape or not (is_plain or is_supervised)):
            raise InputError(
                "under a reward, or frozen, a translator runs as in eval: "
                "leave out method, schedule and train.end_marker"
            )

    def completed(self, setup: Setup, teachers_folder: Path) -> Self:
        """With the targets of its teacher, or the alignments of its turns."""
        corpus, held_out, schedule = self.corpus, self.held_out, self.schedule
        if mark := self.config.data.turns:
            corpus, schedule = with_turns(corpus, mark, setup), AlignmentSchedule()
            if held_out and any(mark in source for source in held_out.sources):
                held_out = with_turns(held_out, mark, setup)
        if self.teacher:
            how = {"overwrite": self.config.overwrite, "timed": schedule.needs_alignments}
            corpus = taught(corpus, setup, self.teacher, teachers_folder, **how)
        return replace(self, corpus=corpus, held_out=held_out, schedule=schedule)

    def examples(self, corpus: Corpus, setup: Setup, context: int = 0) -> Examples:
        """Of one of its two corpora."""
        pairs = Pairs(corpus, setup, self.config.train.max_length)
        check_sides(pairs.corpus, setup.task.source, setup.task.target, self.config.data.accept)
        _check_prompts_differ(pairs)
        # Held-out pairs may lack the turns or the teacher that the schedule follows.
        is_blind = self.schedule.needs_alignments and corpus.alignments is None
        made = Examples(pairs, OfflineTuning() if is_blind else self.method, self.schedule, context)
        made.draw(0, "")  # a faulty schedule raises
        return made


def _check_prompts_differ(pairs: Pairs) -> None:
    targets: dict[tuple[str, str], str] = {}
    for source, target in pairs.language_pairs:
        opening = in_languages(pairs.setup, source, target).layout.prompt_text.opening
        other = targets.setdefault((source, opening), target)
        if other != target and not pairs.setup.task.wording.field_names:
            raise InputError(
                f"the prompt is the same for {other} and {target}: put {{target_lang}} in it"
            )
