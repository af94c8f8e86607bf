"""The tokens of a translation, each with the tape from which it was chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from simulmask.attention.tape import Move, Tape
from simulmask.declaring import check
from simulmask.models.family import Layout
from simulmask.models.masked_pass import Line, MaskedPass
from simulmask.text.prompt import Prompt


class Chosen(NamedTuple):
    token: int
    log_probability: float
    move: int  # the tape's last, when it was chosen


@dataclass(frozen=True)
class Rollout:
    """A translation as the model made it, token by token. `Translator.log_probs` scores it again.

    Attributes:
        ids: the target's tokens. The end token comes last, unless the output was cut off.
        reads: for each, how many source words had been read when it was written.
        log_probs: for each, the model's own log-probability, before any rule or logit control.
    """

    ids: list[int]
    reads: list[int]
    log_probs: list[float]
    _prompt: Prompt = field(repr=False)
    _moves: Sequence[Move] = field(repr=False)
    _lasts: Sequence[int] = field(repr=False)  # per token, as `Chosen.move`

    @classmethod
    def of(cls, chosen: Sequence[Chosen], reads: list[int], tape: Tape) -> "Rollout":
        ids, log_probs, lasts = ([token[column] for token in chosen] for column in range(3))
        return cls(ids, reads, log_probs, tape.prompt, tape.moves, lasts)  # type: ignore[arg-type]

    def lines(self, layout: Layout) -> list[Line]:
        """As few as have a row for each token: just one, if the cache was kept."""
        lines: list[Line] = []
        for tape in self._tapes(layout):
            place = len(tape.ids) - 1
            line = Line([*tape.ids], [*tape.groups], tape.sources, [place], place)
            if lines and line.continues(lines[-1]):
                earlier = lines.pop()
                line = replace(line, rows=[*earlier.rows, place], opening=earlier.opening)
            lines.append(line)
        return lines

    def _tapes(self, layout: Layout) -> Iterator[Tape]:
        """As it stood before each token."""
        tape, reached = layout.new_tape(prompt=self._prompt), -1
        for last in self._lasts:
            path = self._path(reached, last)
            if (path[0].after if path else last) != reached:  # another sentence's, or a question's
                tape, path = layout.new_tape(prompt=self._prompt), self._path(-1, last)
            for move in path:
                getattr(tape, move.method)(*move.arguments)
            reached = last
            yield tape

    def _path(self, start: int, end: int) -> list[Move]:
        path = []
        while end > start:
            path.append(self._moves[end])
            end = path[-1].after
        return path[::-1]


def log_probs(
    masked_pass: MaskedPass, rollouts: Sequence[Rollout], through: nn.Module | None = None
) -> list[Tensor]:
    """For each rollout: [tokens], in float32."""
    for rollout in rollouts:
        check("a rollout", rollout, Rollout)
    lines = [line for rollout in rollouts for line in rollout.lines(masked_pass.setup.layout)]
    if not lines:
        return [torch.zeros(0) for _ in rollouts]
    logits = masked_pass.logits(lines, through).float()
    ids = torch.tensor([token for rollout in rollouts for token in rollout.ids])
    scores = -cross_entropy(logits, ids.to(logits.device), reduction="none")
    return list(scores.split_with_sizes([len(rollout.ids) for rollout in rollouts]))
