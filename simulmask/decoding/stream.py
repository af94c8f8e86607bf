"""One sentence's way from arriving words to written chunks. No tensors."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from math import inf

from simulmask.attention.tape import Tape
from simulmask.decoding.branch import Branch, Choice
from simulmask.decoding.context import Context
from simulmask.decoding.results import (
    Chunk,
    Event,
    Finished,
    Hypothesis,
    Read,
    Timing,
    Translation,
    Written,
)
from simulmask.decoding.round import Round
from simulmask.decoding.settings import Rules, Settings, attention_layer
from simulmask.errors import InputError, require_number
from simulmask.policies import Policy, Progress
from simulmask.policies.base import start_of_a_draft, writes
from simulmask.text.chunker import Chunker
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
    ) -> None:
        assert settings.policy
        assert settings.search
        setup = rules.setup
        self.number, self.rules, self.search = number, rules, settings.search
        self.source = source or setup.new_source(context.source_tokens)
        self.policy = deepcopy(settings.policy)
        self.judges = getattr(self.policy.select, "__func__", None) is not Policy.select  # drafts
        self.attention_layer = attention_layer(settings, setup)
        self.chunks: list[Chunk] = []
        self.is_finished = False
        self.error: Exception | None = None
        self.shortages = 0  # steps in a row for which, all alone, it found no memory
        tapes = [setup.plan.new_tape() for _ in range(1 + rules.pipeline.is_guided)]
        tapes[0].recall(context.words, context.target)
        room = min(rules.max_target_tokens, setup.plan.max_target_tokens - len(context.target))
        self._trunk = Branch(self.source, tapes, Chunker(rules.criteria), room, settings.seed)
        self._tell = on_event or (lambda _: None)
        self._round: Round | None = None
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

    @property
    def has_work(self) -> bool:
        """False once it has finished, and while it waits for its source."""
        has_news = self.words_read < len(self.source.words) or self.source.is_closed
        return not self.is_finished and (has_news or not self._must_read)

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
        return self._round.running if self._round else []

    @property
    def tapes(self) -> list[Tape]:
        """All that need their cache."""
        branches = [*self._round.running, *self._round.finished] if self._round else [self._trunk]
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
        assert self._round
        self._choices, self.shortages = self._choices + len(choices), 0
        try:
            self._round.extend(choices)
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
        trunk = self._trunk
        texts = [chunk.text for chunk in self.chunks]
        spans = unit_chunks(texts, trunk.chunker.criteria.unit)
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
        )

    @property
    def _progress(self) -> Progress:
        return Progress(self.words_read, len(self.chunks))

    def _go_on(self) -> bool:
        """True once the sentence is complete."""
        while not (self.running or self.is_finished):
            if self._round:
                if self._write(self._round):
                    return True
            elif self._source_has_ended or self._policy_writes():
                self._start_round()
            elif self.words_read < len(self.source.words):
                self._trunk.read()
                self._read_times.append(self._clock)
                event = Read(self.number, self.source.words[self.words_read - 1], self._unwritten)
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
        self._round = Round(trunk, shape, horizon)
        if trunk.look_ahead and shape.beams == 1:
            # With nothing read since, feeding the last token again would give the same choice.
            self._round.extend([[trunk.look_ahead]])
        else:
            trunk.backtrack()
            trunk.ask_again()

    def _write(self, done: Round) -> bool:
        """True if that completes the sentence."""
        if not done.finished:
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
            written = "".join(chunk.text for chunk in self.chunks)
            self._hypotheses = [
                Hypothesis(written + "".join(chunk.text for chunk in one.draft), done.merit(one))
                for one in done.finished[: self.search.shape.hypotheses]
            ]
        texts = [chunk.text for chunk in branch.draft[:count]]
        moment, peeked = self.source.closing
        if not self._source_has_ended:
            moment, peeked = self.source.moments[self.words_read - 1], False
            self._unwritten = branch.beyond(count)
        self._must_read = count < self._shown or (is_whole and branch.has_ended)
        self._trunk, self._round = branch, None
        branch.commit(count)
        for text in texts:
            event = Written(self.number, text, self.words_read + peeked, moment.end, self._clock)
            self.chunks.append(Chunk(text, self.words_read))
            self._written.append(event)
            self._tell(event)
        return is_complete

    def _select(self, ranked: list[Branch]) -> tuple[Branch, int]:
        if self._source_has_ended:
            return ranked[0], len(ranked[0].draft)
        drafts = [branch.draft[: self._shown] for branch in ranked]
        index, count = start_of_a_draft(
            self.policy.select(self._progress, drafts), drafts, "select"
        )
        return ranked[index], count
