"""The back end for a model behind a server.

The server's completion counts as a guess. Each token is chosen here, from the likeliest ones that
it lists for that place, so the rules and the chunks are those of a local model.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from math import exp, log

import numpy as np
import torch
from torch import Tensor

from simulmask.attention.tape import Tape
from simulmask.decoding.backend import Backend
from simulmask.decoding.branch import Branch
from simulmask.decoding.choosing import choices_for
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError
from simulmask.models.runner import StepOutput
from simulmask.models.served import SERVED, Position, ServedModel, ServerDown

Ids = tuple[int, ...]
_TOKENS_PER_CHUNK = 3  # that are asked for; too few cost a request, too many the server's time
_MOST_TOKENS = 32
_MOST_TRIES = 32  # for one place, at which all the listed tokens are ruled out
_LEAST_REST = 1e-9


@dataclass
class _Dialogue:
    """What a stream has asked and been told, by the ids before the place in question."""

    likeliest: dict[Ids, dict[int, float]] = field(default_factory=dict)
    pending: dict[Ids, Future[list[Position]]] = field(default_factory=dict)
    tries: int = 0


class RemoteBackend(Backend):
    """At most `model.requests` are in flight. A step lasts until one of them is answered."""

    def __init__(self, model: ServedModel, batch_size: int) -> None:
        super().__init__(SERVED, batch_size)
        self._model, self._size = model, model.vocabulary_size
        self._pool = ThreadPoolExecutor(model.config.requests, "request")
        self._dialogues: dict[Stream, _Dialogue] = {}

    def draft(self, waiting: Sequence[Stream], live: Sequence[Stream]) -> Sequence[Stream]:
        self.rest(live)
        active = waiting[: self.batch_size]
        if all([self._go_on(stream) for stream in active]):  # noqa: C419
            asked = (own for stream in active for own in self._dialogues[stream].pending.values())
            wait(asked, return_when=FIRST_COMPLETED)
            for stream in active:
                self._go_on(stream)
        return active

    def rest(self, live: Sequence[Stream]) -> None:
        for stream in self._dialogues.keys() - live:
            self._forget(stream)

    def _forget(self, stream: Stream) -> None:
        for request in self._dialogues.pop(stream).pending.values():
            request.cancel()

    def _go_on(self, stream: Stream) -> bool:
        """Draft as far as the answers reach. True if it then waits for more."""
        dialogue = self._dialogues.setdefault(stream, _Dialogue())
        try:
            self._collect(dialogue)
            while not stream.is_finished and stream.running and not dialogue.pending:
                self._choose(stream, dialogue)
        except ServerDown:  # which is no fault of this sentence
            self.has_just_failed = True
            for other in list(self._dialogues):
                self._forget(other)
            raise
        except Exception as error:
            stream.fail(error)
        return bool(dialogue.pending) and not stream.is_finished

    def _collect(self, dialogue: _Dialogue) -> None:
        for asked in [ids for ids, request in dialogue.pending.items() if request.done()]:
            ids, self.has_just_failed = asked, False
            for token, likeliest in dialogue.pending.pop(asked).result():
                known = dialogue.likeliest.get(ids, {})
                lowest = min(known.values(), default=0.0)  # a ban may have raised the others
                more = {other: min(score, lowest) for other, score in likeliest.items()}
                dialogue.likeliest[ids], ids = more | known, (*ids, token)

    def _choose(self, stream: Stream, dialogue: _Dialogue) -> None:
        """The next token of each running branch, or else the requests that it takes."""
        branches = stream.running
        places = [tuple(branch.tape.ids) for branch in branches]
        if not all(ids in dialogue.likeliest for ids in places):
            dialogue.likeliest = {
                known: row
                for known, row in dialogue.likeliest.items()
                if any(known[: len(ids)] == ids for ids in places)
            }
            for ids, most in dict(zip(places, _tokens_wanted(stream), strict=True)).items():
                if ids not in dialogue.likeliest:
                    dialogue.pending[ids] = self._pool.submit(self._model.complete, ids, most, ())
            return
        rows = [dialogue.likeliest[ids] for ids in places]
        proposed = choices_for([stream], StepOutput(self._scores(rows)), slice(None))
        choices = [
            [choice for choice in own if choice.token in row]
            for own, row in zip(proposed, rows, strict=True)
        ]
        if all(choices):
            dialogue.tries = 0
            for branch in branches:
                _count(branch.tape)
            stream.accept(choices)
            return
        if (tries := dialogue.tries + 1) > _MOST_TRIES:
            raise InputError("the server proposes no token that may be written here")
        dialogue.tries = tries
        for ids, row, own in zip(places, rows, choices, strict=True):
            if not own:
                dialogue.pending[ids] = self._pool.submit(self._model.complete, ids, 1, [*row])

    def _scores(self, rows: Sequence[dict[int, float]]) -> Tensor:
        """[rows, vocabulary]. The tokens that are not listed share the rest evenly."""
        scores = np.empty((len(rows), self._size), np.float32)
        for line, row in zip(scores, rows, strict=True):
            rest = max(1 - sum(map(exp, row.values())), _LEAST_REST) / max(self._size - len(row), 1)
            line.fill(min(log(rest), min(row.values()) - 1))
            line[list(row)] = list(row.values())
        return torch.from_numpy(scores)


def _tokens_wanted(stream: Stream) -> Iterator[int]:
    """For each running branch. Once the source is over, all the rest will be."""

    def wanted(branch: Branch, horizon: float) -> int:
        chunks = _MOST_TOKENS if branch.tape.is_closed else max(horizon - len(branch.draft), 1)
        return int(max(min(_TOKENS_PER_CHUNK * chunks + 1, _MOST_TOKENS, branch.room), 1))

    for round_ in stream.rounds:
        for branch in round_.running:
            yield wanted(branch, round_.horizon) if stream.search.shape.beams == 1 else 1


def _count(tape: Tape) -> None:
    """The work that a server does whose prefix cache loses nothing."""
    tape.blocks = np.zeros(len(tape.ids), np.int64)
    tape.mark_cached()
