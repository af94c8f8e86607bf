"""Earlier sentences, kept in view of the next."""

from collections.abc import MutableSet, Sequence
from typing import NamedTuple, Self

import numpy as np

from simulmask.attention.positions import STOCK_SCHEME
from simulmask.attention.tape import Group, Tape
from simulmask.models.family import Cache, History
from simulmask.models.setup import Setup


class Turn(NamedTuple):
    """A finished sentence, as text and as it stood on its tape."""

    words: Sequence[str]
    text: str
    ids: Sequence[int]
    groups: Sequence[Group]

    @classmethod
    def of(cls, tape: Tape, words: Sequence[str], text: str) -> Self:
        return cls(words, text, tape.ids[tape.opening :], tape.groups[tape.opening :])

    @classmethod
    def written(cls, words: Sequence[str], text: str, setup: Setup) -> Self:
        """One of which only the text is known. Its source counts as read first."""
        tape = setup.layout.new_tape()
        for word in words:
            tape.read(word)
        tape.close()
        for token in _target_ids(text, setup):
            tape.write(token)
        return cls.of(tape, words, text)


def tape_after(turns: Sequence[Turn], setup: Setup) -> Tape:
    """A tape on which a sentence follows these."""
    tape, history = setup.layout.new_tape(), setup.layout.history
    if history is History.JOINED and turns:
        text = setup.task.target.unit.gap.join(turn.text for turn in turns)
        tape.recall([word for turn in turns for word in turn.words], _target_ids(text, setup))
        return tape
    for turn in turns:
        ids, groups = turn.ids, turn.groups
        if history is History.TURNS:
            if not setup.task.turns:  # as in a stock prompt
                order = np.argsort(np.greater_equal(groups, Group.SEPARATOR), kind="stable")
                ids = [ids[place] for place in order]
            groups = [Group.PREFIX] * len(ids)
        tape.follow(ids, groups)
    return tape


def window_of(turns: Sequence[Turn], size: int, setup: Setup) -> tuple[Turn, ...]:
    """The latest that stay in view, at most `size`.

    A full window drops its older half, so that the rest is seldom encoded again. Joined sentences
    are encoded again anyway, and leave one by one.
    """
    layout = setup.layout
    is_joined = layout.history is History.JOINED
    share = 1 / 4 if is_joined else 1 / 2  # of the model's room, on either side

    def fits() -> bool:
        tape = tape_after(turns, setup)
        return (
            tape.context_source_tokens <= share * layout.max_source_tokens
            and tape.context_target_tokens <= share * layout.max_target_tokens
        )

    while turns and (len(turns) > size or not fits()):
        turns = turns[1 if is_joined else (len(turns) + 1) // 2 :]
    return tuple(turns)


class Context:
    """A talk's window of sentences. It lends each new one a tape, with what is cached of them.

    Args:
        kept: the back end's tapes that keep their cache though no stream has them.
    """

    def __init__(
        self, setup: Setup, size: int, kept: MutableSet[Tape], earlier: Sequence[Turn] = ()
    ) -> None:
        self.turns = window_of(earlier, size, setup)
        self._setup, self._size, self._kept = setup, size, kept
        self._next: Tape | None = None

    def lend(self) -> Tape:
        tape = self._next or tape_after(self.turns, self._setup)
        self.release()
        return tape

    def add(self, turns: Sequence[Turn], last: Tape) -> None:
        """Call it as the stream finishes, while `last` still holds its blocks."""
        self.release()
        self.turns = window_of([*self.turns, *turns], self._size, self._setup)
        self._next = tape_after(self.turns, self._setup)
        self._next.reuse(self._lasting(last))
        self._kept.add(self._next)

    def release(self) -> None:
        """Give up its part of the cache."""
        if self._next:
            self._kept.discard(self._next)
        self._next = None

    def _lasting(self, tape: Tape) -> Tape:
        """Those of its tokens that have the same keys in the next tape, as they stand there."""
        task = self._setup.task
        if self._setup.layout.history is not History.TURNS:
            return tape
        places = np.arange(tape.cached)
        if task.cache is Cache.KEEP and not task.turns:  # only the source is as in a stock prompt
            is_source = np.less(tape.groups[: tape.cached], Group.SEPARATOR)
            in_order = task.positions == STOCK_SCHEME
            places = places[np.logical_and.accumulate(is_source) if in_order else is_source]
        return tape.as_prefix(places)


def _target_ids(text: str, setup: Setup) -> Sequence[int]:
    return setup.layout.prompt.encode_target(text, setup.vocabulary, setup.task.target.unit)[:-1]
