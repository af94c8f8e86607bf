"""One sentence's policy: what it is told, what it asks, and what it takes of the drafts."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

from torch import nn
from transformers import PreTrainedTokenizerBase

from simulmask.declaring import check
from simulmask.decoding.branch import Branch
from simulmask.decoding.questions import Supposer
from simulmask.decoding.results import Drafted
from simulmask.decoding.round import Round, Shape
from simulmask.errors import InputError
from simulmask.policies import Policy, Progress, Question
from simulmask.policies.base import Case, overrides, start_of_a_draft, writes


class Selection(NamedTuple):
    branch: Branch  # to write from
    drafted: Drafted


class Decider:
    """It has its own copy of the policy. `trunk` is always what has been read and written.

    Args:
        facts: those fields of a `Progress` that hold for the whole sentence.
    """

    def __init__(self, policy: Policy, supposer: Supposer, facts: Mapping[str, Any]) -> None:
        self.shared, self.policy, self.supposer = policy, _own_copy(policy), supposer
        self.asks, self.weighs = overrides(policy, "questions"), overrides(policy, "weigh")
        self.shown = 1  # chunks of the current drafts that the policy gets to see
        self.words: tuple[str, ...] = ()
        self.weighed: Sequence[Any] = ()  # a value for the current drafts, once there is one
        self._facts = facts
        self._questions: Sequence[Question] = ()

    def writes(self, trunk: Branch) -> bool:
        return writes(self.policy, self._progress(trunk))

    def horizon(self, trunk: Branch, shape: Shape) -> float:
        asked = self.policy.horizon(self._progress(trunk))
        check("a policy's horizon()", asked, float)
        self.shown = max(asked, shape.commit)
        return self.shown + shape.look_ahead

    def ask(self, trunk: Branch, shape: Shape) -> list[Round]:
        """One for each of the policy's questions."""
        self._questions = self.policy.questions(self._progress(trunk))
        branches = self.supposer.branches(trunk, self._questions)
        return [
            Round(branch, shape, question.chunks)
            for question, branch in zip(self._questions, branches, strict=True)
        ]

    def case(self, trunk: Branch, rounds: Sequence[Round]) -> Case:
        """From rounds that are over: the draft's, and one per question."""
        answers = list(map(self.supposer.answer, self._questions, rounds[1:]))
        progress = self._progress(trunk)
        drafts = [beam.draft[: self.shown] for beam in rounds[0].finished]
        return replace(progress, answers=answers) if answers else progress, drafts

    def select(self, trunk: Branch, rounds: Sequence[Round]) -> Selection:
        """Once the source is over, the policy has no say."""
        ranked, asked = rounds[0].finished, []
        branch, count, drafts = ranked[0], len(ranked[0].draft), [beam.draft for beam in ranked]
        if not (is_closed := branch.tape.is_closed):
            progress, shown = case = self.case(trunk, rounds)
            if self.weighs:
                (value,) = self.weighed or weighed(self.shared, [case])
                progress = replace(progress, weighed=value)
            chosen, drafts = self.policy.select(progress, shown), list(shown)
            index, count = start_of_a_draft(chosen, progress.writable(shown), "select")
            if index < len(ranked):
                branch = ranked[index]
            else:
                branch.adopt(rounds[1 + index - len(ranked)].finished[0])
            asked = list(zip(self._questions, progress.answers, strict=True))
        self._questions = self.weighed = ()
        taken = branch.draft[:count]
        self.supposer.path.extend((branch.words_read, chunk.ids) for chunk in taken)
        drafted = Drafted(drafts, asked, taken, branch.beyond(count), is_closed)
        return Selection(branch, drafted)

    def _progress(self, trunk: Branch) -> Progress:
        """Of the sentence, and so all of the source that the policy gets."""
        counts, pace = (len(self.words), len(self.supposer.path)), trunk.tape.words_per_read
        target = trunk.written.lstrip()
        return Progress(*counts, self.words, target, **self._facts, words_per_read=pace)


def weighed(policy: Policy, cases: Sequence[Case]) -> Sequence[Any]:
    if len(values := policy.weigh(cases)) != len(cases):
        raise InputError(f"a policy's weigh() must give a value for each of {len(cases)} cases")
    return values


def _own_copy(policy: Policy) -> Policy:
    held = list(getattr(policy, "__dict__", {}).values())
    shared: list[Any] = [
        part for part in held if isinstance(part, nn.Module | PreTrainedTokenizerBase)
    ]
    if isinstance(policy, nn.Module):
        shared += *policy.children(), *policy.parameters(), *policy.buffers()
    return deepcopy(policy, {id(part): part for part in shared})
