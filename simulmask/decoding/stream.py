"""One sentence's way from arriving words to written chunks. No tensors."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from math import inf
from time import perf_counter
from types import MappingProxyType

from torch import nn
from transformers import PreTrainedTokenizerBase

from simulmask.attention.tape import Tape
from simulmask.decoding.branch import Branch, Choice
from simulmask.decoding.context import Context
from simulmask.decoding.questions import Supposer
from simulmask.decoding.results import (
    Chunk,
    Drafted,
    Event,
    Finished,
    Hypothesis,
    Read,
    Tentative,
    Timing,
    Translation,
    Written,
)
from simulmask.decoding.round import Round
from simulmask.decoding.settings import Rules, Settings, watched_layers
from simulmask.decoding.tail import Tail
from simulmask.errors import InputError, require_number
from simulmask.policies import Answer, Policy, Progress, Question
from simulmask.policies.base import overrides, start_of_a_draft, writes
from simulmask.text.chunker import Chunker
from simulmask.text.revisions import last_changes
from simulmask.text.source import Source
from simulmask.text.units import unit_chunks


class Stream:
    """A live sentence, as `Translator.open` gives it.

    It reads while the policy says READ. On WRITE it has a round drafted, and writes from that.

    Attributes:
        source: takes the text, by `feed` and `close`.
        chunks: what has been written.
        is_finished: true once nothing more will be.
        error: what stopped this sentence, and no other.
    """

    def __init__(
        self,
        number: int,
        settings: Settings,
        rules: Rules,
        source: Source | None,
        context: Context,
        on_event: Callable[[Event], object] | None,
        on_draft: Callable[[Drafted], object] | None = None,
    ) -> None:
        assert settings.policy
        assert settings.search
        setup = rules.setup
        self.number, self.rules, self.search = number, rules, settings.search
        self.source = source or setup.new_source(context.source_tokens)
        self.policy = _own_copy(settings.policy.for_checkpoint(setup.card.file))
        self._asks = overrides(self.policy, "questions")
        self.judges = bool(on_draft) or self._asks or overrides(self.policy, "select")  # drafts
        self.watch = watched_layers(settings, setup)
        self.chunks: list[Chunk] = []
        self.is_finished = False
        self.error: Exception | None = None
        self.shortages = 0  # steps in a row for which, all alone, it found no memory
        tapes = [setup.plan.new_tape() for _ in range(1 + rules.pipeline.is_guided)]
        tapes[0].recall(context.words, context.target)
        room = min(rules.max_target_tokens, setup.plan.max_target_tokens - len(context.target))
        self._trunk = Branch(self.source, tapes, Chunker(rules.criteria), room, settings.seed)
        self._tell = on_event or (lambda _: None)
        self._on_draft = on_draft
        request = setup.request
        own = {
            name: str(one) for name, one in {**request.fields, **(settings.fields or {})}.items()
        }
        self._about = request.source.code, request.target.code, MappingProxyType(own)
        self._words: tuple[str, ...] = ()  # those read: all of the source that the policy gets
        self._target = ""
        self._supposer = Supposer(setup, context)
        self._round: Round | None = None
        self._asides: list[tuple[Question, Round]] = []
        self._shown = 1  # chunks of this round's drafts that the policy gets to see
        self._must_read = True
        self._source_has_ended = False  # learnt only by trying to read, as a live stream must
        self._hypotheses: list[Hypothesis] = []
        self._choices = 0
        self._clock = 0.0  # it runs in model steps
        self._read_times: list[float] = []
        self._written: list[Written] = []
        self._unwritten: str | None = None
        self._company = 0
        mask = settings.tail_mask
        self._tail = None if mask is None else Tail(mask, request.target.unit)
        self._drafts_the_tail = False  # in its round

    @property
    def has_work(self) -> bool:
        """False once it has finished, and while it waits for its source."""
        has_news = self.words_read < len(self.source.words) or self.source.is_closed
        return not self.is_finished and (has_news or self._drafts_the_tail or not self._must_read)

    @property
    def words_read(self) -> int:
        return self._trunk.words_read

    @property
    def last_word_is_whole(self) -> bool:
        """False if the next chunk may still add to it, as `5` does to `3,`."""
        return self.is_finished or self._trunk.must_open_word

    @property
    def running(self) -> list[Branch]:
        """The branches that wait for the model."""
        if self._asides:
            return [branch for one in self._rounds for branch in one.running]
        return self._round.running if self._round else []

    @property
    def lone_branch(self) -> Branch | None:
        """The one that waits for the model, if it is all that a step has to compute."""
        running = [] if self.is_finished or self._asides else self.running
        is_lone = len(running) == self.search.shape.beams == 1 and len(running[0].tapes) == 1
        return running[0] if is_lone else None

    @property
    def tapes(self) -> list[Tape]:
        """All that need their cache."""
        branches = [branch for one in self._rounds for branch in (*one.running, *one.finished)]
        if self._drafts_the_tail or not branches:
            branches.append(self._trunk)
        return [tape for branch in branches for tape in branch.tapes]

    def advance(self) -> bool:
        """Write and read as far as can be. True if the model is needed next.

        False means that the stream has finished, or waits for its source.
        """
        if self.is_finished:
            return False
        try:
            is_complete = self._go_on()
        except Exception as error:  # a user's policy may raise anything
            self.fail(error)
            return False
        if is_complete:
            self._finish()
        return bool(self.running) and not self.is_finished

    def accept(self, choices: Sequence[Sequence[Choice]]) -> None:
        """Take the search's candidates for each running branch."""
        self._choices, self.shortages = self._choices + len(choices), 0
        try:
            rest = iter(choices)
            for one in self._rounds:
                if one.running:
                    one.extend(list(islice(rest, len(one.running))))
        except Exception as error:  # and a user's search may propose anything
            self.fail(error)

    def spend(self, seconds: float, streams: int) -> None:
        self._clock += seconds
        self._company = max(self._company, streams)

    def fail(self, error: Exception) -> None:
        self.error = self.error or error
        self._finish()

    def cancel(self) -> None:
        """Stop here, without an event."""
        self.is_finished = True

    def result(self) -> Translation:
        """The translation so far."""
        trunk, unit = self._trunk, self._trunk.chunker.criteria.unit
        texts = [chunk.text for chunk in self.chunks]
        spans = unit_chunks(texts, unit)
        return Translation(
            text="".join(texts),
            delays=[self.chunks[last].delay for _, last in spans],
            chunks=list(self.chunks),
            source_length=len(self.source.words),
            capped=trunk.reached_the_cap,
            unwritable_tokens=trunk.chunker.unwritable,
            computed_tokens=sum(tape.work.computed for tape in trunk.tapes),
            reencoded_tokens=sum(tape.work.reencoded for tape in trunk.tapes),
            backtracked_tokens=max(self._choices - trunk.tape.written - trunk.has_ended, 0),
            hypotheses=self._hypotheses,
            timing=Timing(
                self._read_times,
                [self._written[last].computing for _, last in spans],
                self._company,
                self._clock,
            ),
            error=self.error,
            revisions=self._tail.revisions.copy() if self._tail else None,
            last_changes=last_changes(self._tail.revisions, unit) if self._tail else None,
        )

    @property
    def _progress(self) -> Progress:
        return Progress(self.words_read, len(self.chunks), self._words, self._target, *self._about)

    @property
    def _rounds(self) -> list[Round]:
        return [self._round, *(one for _, one in self._asides)] if self._round else []

    def _go_on(self) -> bool:
        """True once the sentence is complete."""
        if self._drafts_the_tail and self._is_overtaken:  # writing does not wait for a tail
            self._round, self._drafts_the_tail = None, False
        while not (self.running or self.is_finished):
            if self._round and self._tail and self._drafts_the_tail:
                self._take_tail(self._tail, self._round)
            elif self._round:
                if self._write(self._round):
                    return True
            elif self._source_has_ended or self._policy_writes():
                self._start_round()
            elif self._tail and self._tail.words_read < self.words_read and not self._is_overtaken:
                self._start_tail(self._tail)
            elif self.words_read < len(self.source.words):
                self._trunk.read()
                self._read_times.append(self._clock)
                event = Read(self.number, self.source.words[self.words_read - 1], self._unwritten)
                self._words += (event.text.lstrip(),)
                self._must_read, self._unwritten = False, None
                self._tell(event)
            elif self.source.is_closed and self.words_read:
                self._source_has_ended = True
            else:
                return self.source.is_closed
        return False

    def _finish(self) -> None:
        if not self.is_finished:
            self.is_finished, source = True, self.source
            if self._tail:
                self._tail.text = ""
                self._tail.record(self._target, self.words_read + source.closing[1], self._clock)
            self._tell(
                Finished(self.number, source.words, source.moments, self.result(), self._written)
            )

    def _policy_writes(self) -> bool:
        if self._must_read:
            return False
        self._must_read = not writes(self.policy, self._progress)
        return not self._must_read

    def _start_round(self) -> None:
        trunk, shape = self._trunk, self.search.shape
        horizon: float
        if self._source_has_ended:
            horizon = inf if shape.to_the_end else 1
        else:
            asked = self.policy.horizon(self._progress)
            require_number("a policy's horizon()", asked)
            self._shown = max(asked, shape.commit)
            horizon = self._shown + shape.look_ahead
            if self._asks:
                self._ask()
        self._round = Round(trunk, shape, horizon)
        # Answers are compared with the draft, so both must be held to the end of the last word.
        is_compared = self._asks and not self._source_has_ended
        if trunk.look_ahead and shape.beams == 1 and not is_compared:
            # With nothing read since, feeding the last token again would give the same choice.
            self._round.extend([[trunk.look_ahead]])
        else:
            trunk.backtrack()
            trunk.ask_again()

    @property
    def _is_overtaken(self) -> bool:
        """True if there is news that would outdate a tail at once."""
        if self.words_read < len(self.source.words):
            return not self.source.is_simulated
        return self.source.is_closed

    def _start_tail(self, tail: Tail) -> None:
        (fork,) = self._supposer.branches(self._trunk, [Question()])
        fork.expect(tail.last_draft)
        self._round, self._drafts_the_tail = Round(fork, self.search.shape, inf), True
        tail.words_read = self.words_read

    def _take_tail(self, tail: Tail, done: Round) -> None:
        self._round, self._drafts_the_tail = None, False
        if done.finished:
            tail.take(done.finished[0])
            tail.record(self._target, self.words_read, self._clock)
            self._tell(Tentative(self.number, tail.text))

    def _ask(self) -> None:
        started = perf_counter()
        questions = self.policy.questions(self._progress)
        self._clock += perf_counter() - started  # it may have run a model of its own
        branches = self._supposer.branches(self._trunk, questions)
        self._asides = [
            (question, Round(branch, self.search.shape, question.chunks))
            for question, branch in zip(questions, branches, strict=True)
        ]

    def _write(self, done: Round) -> bool:
        """True if that completes the sentence."""
        if not all(one.finished for one in self._rounds):
            raise InputError(
                "no token is left to write: the logits settings rule out every one, "
                "or the model's scores are not finite"
            )
        branch, count = self._select(done.finished)
        is_whole = count == len(branch.draft)
        is_complete = is_whole and (
            branch.is_capped or (branch.has_ended and self._source_has_ended)
        )
        if is_complete:
            self._hypotheses = [
                Hypothesis(
                    self._target + "".join(chunk.text for chunk in one.draft), done.merit(one)
                )
                for one in done.finished[: self.search.shape.hypotheses]
            ]
        taken = branch.draft[:count]
        moment, peeked = self.source.closing
        if not self._source_has_ended:
            moment, peeked = self.source.moments[self.words_read - 1], False
            self._unwritten = branch.beyond(count)
        self._must_read = count < self._shown or (is_whole and branch.has_ended)
        self._trunk, self._round, self._asides = branch, None, []
        branch.commit(count)
        for chunk in taken:
            text = chunk.text
            self._target += text
            self._supposer.path.append((self.words_read, chunk.ids))
            event = Written(self.number, text, self.words_read + peeked, moment.end, self._clock)
            self.chunks.append(Chunk(text, self.words_read))
            self._written.append(event)
            self._tell(event)
        if self._tail and taken:
            self._tail.give_way("".join(chunk.text for chunk in taken))
            self._tail.record(self._target, self.words_read + peeked, self._clock)
            if self._tail.text:
                self._tell(Tentative(self.number, self._tail.text))
        return is_complete

    def _select(self, ranked: list[Branch]) -> tuple[Branch, int]:
        """The branch to write from, and how many of its chunks."""
        asked = [(question, _answer(question, one)) for question, one in self._asides]
        branch, count, drafts = ranked[0], len(ranked[0].draft), [one.draft for one in ranked]
        if not self._source_has_ended:
            progress, drafts = self._progress, [draft[: self._shown] for draft in drafts]
            if asked:
                progress = replace(progress, answers=[answer for _, answer in asked])
            chosen = self.policy.select(progress, drafts)
            index, count = start_of_a_draft(chosen, progress.writable(drafts), "select")
            if index < len(ranked):
                branch = ranked[index]
            else:
                branch.adopt(self._asides[index - len(ranked)][1].finished[0])
        if self._on_draft:
            taken, beyond = branch.draft[:count], branch.beyond(count)
            self._on_draft(Drafted(drafts, asked, taken, beyond, self._source_has_ended))
        return branch, count


def _answer(question: Question, done: Round) -> Answer:
    assert done.opening
    return Answer(done.finished[0].draft[: question.chunks], done.opening.distribution)


def _own_copy(policy: Policy) -> Policy:
    held = getattr(policy, "__dict__", {}).values()
    shared = {id(one): one for one in held if isinstance(one, nn.Module | PreTrainedTokenizerBase)}
    return deepcopy(policy, shared)
