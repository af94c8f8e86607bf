"""A policy's questions, as branches that run beside the draft. No tensors."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import exp

from simulmask.attention.tape import Tape
from simulmask.decoding.branch import Branch
from simulmask.decoding.round import Round
from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.policies import Answer, Question
from simulmask.policies.drafts import TurnQuestion
from simulmask.text.units import split_units

MAX_QUESTIONS = 256  # at once


@dataclass(frozen=True)
class Supposer:
    """Makes the branch that a sentence would have come to under another source."""

    setup: Setup
    blank: Tape  # the sentence's, before its first word
    path: list[tuple[int, Sequence[int]]] = field(default_factory=list)  # per chunk: delay, ids

    def branches(self, trunk: Branch, questions: Sequence[Question]) -> list[Branch]:
        if not isinstance(questions, Sequence) or not all(
            isinstance(question, Question) for question in questions
        ):
            raise InputError("a policy's questions() must return a list of Question")
        if len(questions) > MAX_QUESTIONS:
            raise InputError(f"a policy may ask {MAX_QUESTIONS} questions at once")
        return [self._branch(trunk, question) for question in questions]

    def _branch(self, trunk: Branch, question: Question) -> Branch:
        count = trunk.words_read if question.words is None else question.words
        if count > trunk.words_read:
            raise InputError(f"a question asks for {count} words, but {trunk.words_read} are read")
        source = self.setup.new_source(self.blank.context_source_tokens)
        source.add(list(trunk.words[:count]))
        with suppress(InputError):  # the model has no more room
            for word in split_units(question.guess, self.setup.task.source.unit):
                source.add([word])
        tape = None
        if count < trunk.words_read:
            tape = self._tape([*map(trunk.shown, source.words[:count])])
        branch = trunk.supposing(source, count, tape)
        if question.is_whole and branch.tape.prompt.closing:
            branch.close()
        if isinstance(question, TurnQuestion):
            branch.reopen_turn()
        return branch

    def answer(self, question: Question, done: Round) -> Answer:
        assert done.opening
        draft, distribution = done.finished[0].draft[: question.chunks], done.opening.distribution
        if not isinstance(question, TurnQuestion):
            return Answer(draft, distribution)
        chance = exp(distribution.log_probabilities[self.blank.prompt.separator[0]])
        return Answer(draft, distribution, chance)

    def _tape(self, words: Sequence[str]) -> Tape:
        """The reads and writes so far, with the source stopping after `words`."""
        tape, read = self.blank.fork(), 0
        for delay, ids in [*self.path, (len(words), ())]:
            for word in words[read:delay]:
                tape.read(word)
            read = delay
            for token in ids:
                tape.write(token)
        return tape
