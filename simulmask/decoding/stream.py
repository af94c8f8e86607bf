"""One sentence's way from arriving words to written chunks. No tensors."""

from collections.abc import Sequence
from math import inf

from simulmask.attention.tape import Tape
from simulmask.decoding.branch import Branch, Choice
from simulmask.decoding.results import Chunk, Hypothesis, Timing, Translation
from simulmask.decoding.round import Round, Shape
from simulmask.errors import InputError, require_number
from simulmask.policies import Policy, Progress
from simulmask.policies.base import start_of_a_draft, writes
from simulmask.text.units import unit_chunks


class Stream:
    """Reads while the policy says READ. On WRITE it has a round drafted, and writes from it."""

    def __init__(
        self, trunk: Branch, policy: Policy, shape: Shape, attention_layer: int | None = None
    ) -> None:
        self.source = trunk.source
        self.policy = policy
        self.attention_layer = attention_layer
        self.chunks: list[Chunk] = []
        self.chunk_times: list[float] = []  # on its own clock, which runs in model steps
        self.chunks_before_end = 0  # those written before it knew that the source had ended
        # Per word read, the draft that was taken back for it; "" if that was just an end token.
        self.taken_back: list[str | None] = []
        self.is_finished = False
        self.error: Exception | None = None  # what stopped this sentence, and no other
        self._trunk = trunk
        self._shape = shape
        self._round: Round | None = None
        self._shown = 1  # chunks of this round's drafts that the policy gets to see
        self._must_read = True
        self._source_has_ended = False  # learnt only by trying to read, as a live stream must
        self._hypotheses: list[Hypothesis] = []
        self._choices = 0
        self._clock = 0.0
        self._read_times: list[float] = []
        self._unwritten: str | None = None
        self._company = 0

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
        try:
            while not (self.running or self.is_finished):
                if self._round:
                    self._write(self._round)
                elif self._source_has_ended or self._policy_writes():
                    self._start_round()
                elif self.words_read < len(self.source.words):
                    self._trunk.read()
                    self._read_times.append(self._clock)
                    self.taken_back.append(self._unwritten)
                    self._must_read, self._unwritten = False, None
                elif self.source.is_closed:
                    self._source_has_ended = True
                    self.is_finished = self.words_read == 0
                else:
                    return False
        except Exception as error:  # a user's policy may raise anything
            self.error, self.is_finished = error, True
        return not self.is_finished

    def accept(self, choices: Sequence[Sequence[Choice]]) -> None:
        """Take the search's candidates for each running branch."""
        assert self._round
        self._choices += len(choices)
        self._round.extend(choices)

    def spend(self, seconds: float, streams: int) -> None:
        self._clock += seconds
        self._company = max(self._company, streams)

    def cancel(self) -> None:
        self.is_finished = True

    def result(self) -> Translation:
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
            backtracked_tokens=self._choices - trunk.tape.written - trunk.has_ended,
            hypotheses=self._hypotheses,
            timing=Timing(
                self._read_times,
                [self.chunk_times[last] for _, last in spans],
                self._company,
                self._clock,
            ),
            error=self.error,
        )

    @property
    def _progress(self) -> Progress:
        return Progress(self.words_read, len(self.chunks))

    def _policy_writes(self) -> bool:
        if self._must_read:
            return False
        self._must_read = not writes(self.policy, self._progress)
        return not self._must_read

    def _start_round(self) -> None:
        trunk, shape = self._trunk, self._shape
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

    def _write(self, done: Round) -> None:
        if not done.finished:
            raise InputError(
                "no token is left to write: the logits settings rule out every one, "
                "or the model's scores are not finite"
            )
        branch, count = self._select(done.finished)
        is_whole = count == len(branch.draft)
        self.is_finished = is_whole and (
            branch.is_capped or (branch.has_ended and self._source_has_ended)
        )
        if self.is_finished:
            written = "".join(chunk.text for chunk in self.chunks)
            self._hypotheses = [
                Hypothesis(written + "".join(chunk.text for chunk in one.draft), done.merit(one))
                for one in done.finished[: self._shape.hypotheses]
            ]
        self.chunks += [Chunk(chunk.text, self.words_read) for chunk in branch.draft[:count]]
        self.chunk_times += [self._clock] * count
        if not self._source_has_ended:
            self.chunks_before_end = len(self.chunks)
            self._unwritten = branch.beyond(count)
        self._must_read = count < self._shown or (is_whole and branch.has_ended)
        self._trunk, self._round = branch, None
        branch.commit(count)

    def _select(self, ranked: list[Branch]) -> tuple[Branch, int]:
        if self._source_has_ended:
            return ranked[0], len(ranked[0].draft)
        drafts = [branch.draft[: self._shown] for branch in ranked]
        index, count = start_of_a_draft(
            self.policy.select(self._progress, drafts), drafts, "select"
        )
        return ranked[index], count
