"""The back end for a model in this process, and its recovery from a step that fails."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from traceback import clear_frames
from typing import NamedTuple

import torch

from simulmask.attention.cache import CacheManager
from simulmask.attention.tape import Tape
from simulmask.decoding.backend import Backend
from simulmask.decoding.branch import Branch
from simulmask.decoding.choice import Choice
from simulmask.decoding.choosing import choices_for, in_kinds, proposals_for
from simulmask.decoding.guesses import Guesser
from simulmask.decoding.scheduler import Scheduler
from simulmask.decoding.stream import Stream
from simulmask.models.capabilities import Capabilities
from simulmask.models.runner import Runner, StepInput, StepOutput, TokenPlace
from simulmask.warning import warn

_TRIES_ALONE = 3  # before a sentence for which there is no memory fails
_WORTH_PREPARING = 32  # tokens
_CALM_STEPS = 200  # without running out of memory, after which the batch doubles again


class _Guess(NamedTuple):
    """Tokens that a step computed past the end of a tape, and the output's row after each."""

    stream: Stream
    tape: Tape
    tokens: Sequence[int]
    first_row: int
    first_place: int  # on the tape


class LocalBackend(Backend):
    """A token for each branch at each step, from a `Runner` of the packed or the stock tier."""

    guesser: Guesser

    def __init__(
        self,
        runner: Runner,
        capabilities: Capabilities,
        batch_size: int,
        max_cache_tokens: int | None = None,
    ) -> None:
        super().__init__(capabilities, batch_size)
        self.runner = runner
        self.cache = CacheManager(max_cache_tokens, runner.retain)
        self.scheduler = Scheduler(self.cache, self.kept)
        self.guesser = Guesser()
        self._limit = batch_size  # lower while memory is short
        self._calm_steps = 0
        # Steps in a row for which a stream, all alone, found no memory; by its number.
        self._shortages: dict[int, int] = {}

    def draft(self, waiting: Sequence[Stream], live: Sequence[Stream]) -> Sequence[Stream]:
        """A step's time also counts for the streams that its budgets kept waiting."""
        active, self.scheduler.live = waiting[: self._limit], live
        self._attempt(self.scheduler.schedule(active))
        return [] if self.has_just_failed else active

    def prepare(self, live: Sequence[Stream]) -> None:
        """Encode a window of context that has moved."""
        self.scheduler.live = live
        self.cache.recount(tapes := self.scheduler.tapes)
        most = self.cache.budget - self.cache.held
        due = (tape for tape in tapes if _WORTH_PREPARING < tape.opening - tape.cached < most)
        if (tape := next(due, None)) and tape.keeps_cache:
            with suppress(Exception):  # the step that needs it meets that again, and recovers
                self.compute(StepInput([context := tape.context_alone()]))
                context.mark_cached()
                tape.reuse(context)

    def forget(self) -> None:
        self.cache.recount([], spare_prefixes=0)

    def rest(self, live: Sequence[Stream]) -> None:
        self.scheduler.live = live
        self.cache.recount(self.scheduler.tapes)
        if self.cache.capacity < self.runner.key_values.capacity:
            self.runner.resize(self.cache.capacity)

    def compute(self, asked: StepInput) -> StepOutput:
        return self.runner.compute(self.cache, asked)

    def _attempt(self, streams: Sequence[Stream]) -> None:
        """A failure leaves every tape as it was, so the streams can simply be tried again."""
        try:
            tapes, kinds = in_kinds(streams)
            guesses = self._guesses(streams, len(tapes))
            output = self._compute_with(guesses, tapes, streams)
            proposals = [
                pair for alike, rows in kinds for pair in proposals_for(alike, output, rows)
            ]
        except Exception as error:  # the model's, or that of a user's search or control
            clear_frames(error.__traceback__)  # or they would hold on to the step's tensors
            self.has_just_failed = True
            self.cache.recount(self.scheduler.tapes)
            self._recover(streams, error)
            return
        self.has_just_failed = False
        for tape in tapes:
            tape.mark_cached()
        for stream, choices in proposals:
            self._accept(stream, choices)
        for guess in guesses:
            with suppress(Exception):  # the next step meets it again, and recovers
                self._follow(guess, output)
        self._calm_steps += 1
        if self._calm_steps % _CALM_STEPS == 0:
            self._limit = min(2 * self._limit, self.batch_size)

    def _recover(self, streams: Sequence[Stream], error: Exception) -> None:
        if not _is_out_of_memory(error):
            if len(streams) == 1:
                streams[0].fail(error)
            else:  # find the culprits
                self._attempt(streams[: len(streams) // 2])
                self._attempt(streams[len(streams) // 2 :])
            return
        self._calm_steps = 0
        if len(streams) > 1:
            self._limit = len(streams) // 2
            warn(f"out of memory: batch_size is now {len(streams) // 2}")
            return
        (stream,) = streams
        if (tries := self._shortages.pop(stream.number, 0) + 1) == _TRIES_ALONE:
            stream.fail(error)
        else:
            self._shortages[stream.number] = tries
        for tape in self.scheduler.tapes:  # so that the tensors can shrink
            tape.evict()
        self.cache.recount(self.scheduler.tapes, spare_prefixes=0)

    def _accept(self, stream: Stream, choices: Sequence[Sequence[Choice]]) -> None:
        branch = _lone_branch(stream)
        drafted = len(branch.draft) if branch else 0
        self._shortages.pop(stream.number, None)
        stream.accept(choices)
        if branch and len(branch.draft) > drafted:
            self.guesser.learn(branch)

    def _guesses(self, streams: Sequence[Stream], row: int) -> list[_Guess]:
        """Equal shares of the guesser's budget, so that a large batch gets none."""
        if not (self.runner.takes_guesses and (share := self.guesser.budget // len(streams))):
            return []
        share = min(share, self.scheduler.spare_blocks(streams) // len(streams))
        guesses = []
        for stream in streams:
            if (branch := _lone_branch(stream)) and (tokens := self.guesser.guess(branch, share)):
                guesses.append(_Guess(stream, branch.tape, tokens, row, len(branch.tape.ids)))
                row += len(tokens)
        return guesses

    def _compute_with(
        self, guesses: Sequence[_Guess], tapes: list[Tape], streams: Sequence[Stream]
    ) -> StepOutput:
        """A row for each tape, and then for each guessed token."""
        needs = [stream.needs for stream in streams]
        attention = {need.attention for need in needs if need.attention is not None}
        hidden = {need.hidden for need in needs if need.hidden is not None}
        rows = list(StepInput(tapes).wanted)
        with ExitStack() as stack:
            for _, tape, tokens, _, end in guesses:
                number = tapes.index(tape)
                rows += (TokenPlace(number, place) for place in range(end, end + len(tokens)))
                stack.enter_context(tape.trying(tokens))
            return self.compute(StepInput(tapes, rows if guesses else None, hidden, attention))

    def _follow(self, guess: _Guess, output: StepOutput) -> None:
        """While the search chooses what was guessed, the step has its next row already."""
        stream, tape = guess.stream, guess.tape
        for step, token in enumerate(guess.tokens):
            branch, row = _lone_branch(stream), guess.first_row + step
            if not (
                branch and branch.tape is tape and tape.ids[guess.first_place + step :] == [token]
            ):
                return
            choices = choices_for([stream], output, slice(row, row + 1))
            tape.mark_cached()
            self._accept(stream, choices)


def _lone_branch(stream: Stream) -> Branch | None:
    """The one that waits for the model, if it is all that a step has to compute."""
    running = [] if stream.is_finished or len(stream.rounds) > 1 else stream.running
    is_lone = len(running) == stream.search.shape.beams == 1 and len(running[0].tapes) == 1
    return running[0] if is_lone else None


def _is_out_of_memory(error: Exception) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    kinds = torch.OutOfMemoryError, MemoryError
    return isinstance(error, kinds) or "can't allocate memory" in str(error)
