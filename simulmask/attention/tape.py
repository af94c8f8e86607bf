"""The tokens of one sentence, in the order in which the model takes them.

The KV cache always holds the start of the tape. A tape's kind decides where a newly read word
goes; everything after that point is fed again. That is all a rollback is.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from enum import IntEnum
from itertools import takewhile
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary


class Group(IntEnum):
    PREFIX = 0
    SOURCE = 1
    SEPARATOR = 2
    TARGET = 3


Indices = NDArray[np.int64]
NO_BLOCKS: Indices = np.zeros(0, np.int64)


@dataclass
class Work:
    """Passes of a token through the model. A tape shares the count with its forks."""

    computed: int = 0
    reencoded: int = 0  # those of a token that had been through before

    def repeat(self, tokens: int) -> None:
        """Count cached tokens that went through once more."""
        self.computed += tokens
        self.reencoded += tokens


class Move(NamedTuple):
    """A call that changed a tape. A tape and its forks list theirs together, as a tree."""

    after: int  # the index of the one before it; -1 on a new tape
    method: str
    arguments: tuple[Any, ...]


class Tape(ABC):
    """One sentence's token ids, their groups, and the cache blocks that hold the start of them."""

    keeps_target = True  # false if a read has the whole target computed again

    def __init__(self, prompt: Prompt, vocabulary: Vocabulary) -> None:
        self.prompt = prompt
        self.vocabulary = vocabulary
        self.ids: list[int] = []
        self.groups: list[Group] = []
        self.shared = 0  # leading tokens that the cache holds once, for all with this prompt
        self.cached = 0  # leading tokens that need no computing, those included
        self.blocks = NO_BLOCKS  # one for each of them; never changed in place, as forks share it
        self.written = 0
        self.is_closed = False
        self.opening = 0  # the place at which the sentence begins; all before it stays as it is
        self.context_source_tokens = self.context_target_tokens = 0  # the room that context takes
        self.context_words = self._continued = 0  # of sentences that are joined to this one
        self.word_ends: list[int] = []  # per word read, the source tokens up to its end
        self.work = Work()
        self.moves: list[Move] = []  # from which a rollout makes the tape again
        self.last_move = -1
        self.keeps_cache = True
        self._new_tokens = 0  # of the backlog, those that were never computed
        self._start()

    def read(self, word: str) -> None:
        """Take in one source word. Called between chunks only."""
        self._note("read", word)
        self._add_word(word)

    def write(self, token: int) -> None:
        self._note("write", token)
        self._insert(len(self.ids), [token], Group.TARGET)
        self.written += 1

    def close(self) -> None:
        """Take in that the source is over. Called between chunks only."""
        self._note("close")
        if self.prompt.closing and not self.is_closed:
            self._add_closing()
        self.is_closed = True

    def follow(self, ids: Sequence[int], groups: Sequence[Group]) -> None:
        """Put a finished sentence before this one, which has not begun."""
        self._note("follow", ids, groups)
        between, place = self.prompt.between, self.opening
        self.ids[place:place] = *ids, *between
        self.groups[place:place] = *groups, *[Group.PREFIX] * len(between)
        self.opening += len(ids) + len(between)
        target = sum(group >= Group.SEPARATOR for group in groups)
        self.context_source_tokens += ceil((self.opening - place - target) / self.source_cost)
        self.context_target_tokens += target
        self._new_tokens = len(between) + len(self.prompt.separator)

    def recall(self, words: Sequence[str], target: Sequence[int]) -> None:
        """Begin with earlier sentences and their translation, which this one then continues."""
        self._note("recall", words, target)
        new_tokens = self._new_tokens
        for word in words:
            self._add_word(word)
        self._insert(len(self.ids), target, Group.TARGET)
        self.context_words, self._new_tokens = len(words), new_tokens
        self.context_source_tokens = sum(len(self.vocabulary.encode_word(word)) for word in words)
        self.context_target_tokens = self._continued = len(target)

    def reuse(self, other: "Tape") -> None:
        """Share another tape's blocks for what stands before the sentence, as far as they agree."""
        same = min(self._agreement(other), self.opening, len(other.blocks))
        if same >= self.cached:
            self.cached, self.blocks = same, other.blocks[:same]

    def rewind(self, written: int) -> None:
        """Keep the first `written` target tokens. The last token left is fed again."""
        self._note("rewind", written)
        dropped = self.written - written
        length = len(self.ids) - dropped
        del self.ids[length:], self.groups[length:]
        self.written = written
        self.cached = min(self.cached, length - 1)
        self._new_tokens = max(self._new_tokens - dropped, 0)

    @contextmanager
    def trying(self, tokens: Sequence[int]) -> Iterator[None]:
        """Holds more target tokens for one step. Their blocks stay until the next recount."""
        length = len(self.ids)
        self.ids += tokens
        self.groups += [Group.TARGET] * len(tokens)
        try:
            yield
        finally:
            del self.ids[length:], self.groups[length:]

    def aside(self) -> Self:
        """A fork that leaves it to this tape to count the backlog as new."""
        twin = self.fork()
        twin._new_tokens = 0
        return twin

    def fork(self) -> Self:
        """The two share the blocks that there are."""
        twin = copy(self)
        twin.ids, twin.groups = self.ids.copy(), self.groups.copy()
        return twin

    def borrow(self, other: "Tape") -> None:
        """Share another tape's count of work, and its blocks as far as the two agree."""
        self.cached = max(min(self._agreement(other), len(self.ids) - 1), self.shared)
        self.blocks, self.work, self._new_tokens = other.blocks, other.work, 0

    @property
    def is_blank(self) -> bool:
        """True while it holds no more than the prompt and earlier sentences."""
        return len(self.word_ends) == self.context_words

    @property
    def words_per_read(self) -> float:
        """It is more than 1 where a read takes a stretch of sound."""
        return 1

    @property
    def source_cost(self) -> int:
        """The most places that a source token takes."""
        return 1

    @property
    def backlog(self) -> int:
        """How many tokens the next step has to compute."""
        return len(self.ids) - self.cached

    @property
    def source_places(self) -> Sequence[int]:
        """Where the source tokens are among the keys that the target attends to."""
        own = enumerate(self.groups[self.opening :], self.opening)
        return [place for place, group in own if group is Group.SOURCE]

    @property
    def sources(self) -> Sequence[Sequence[int]]:
        """For each place, the encoder's input that it attends to; none without an encoder."""
        return ()

    @property
    def held(self) -> Indices:
        """The blocks that it still needs."""
        return self.blocks[: self.cached]

    def take(self, blocks: Indices) -> None:
        """A new block for each token of the backlog."""
        self.blocks = np.concatenate([self.blocks[: self.cached], blocks])

    def evict(self) -> None:
        """Give up its blocks. Computing the whole tape in one pass gives the same keys again."""
        self.blocks, self.cached = NO_BLOCKS, self.shared

    def uncached(self) -> Self:
        """Make it a tape that is computed whole at every step."""
        self._new_tokens += self.shared
        self.keeps_cache, self.shared, self.cached = False, 0, 0
        return self

    def prefix_alone(self) -> Self:
        """A tape on which just the shared tokens wait to be computed."""
        twin = copy(self)
        twin.ids, twin.groups = self.ids[: self.shared], self.groups[: self.shared]
        twin.shared = twin.cached = 0
        return twin

    def context_alone(self) -> Self:
        """A tape that ends where the sentence begins. Once it is computed, `reuse` it."""
        twin = copy(self)
        twin.ids, twin.groups = self.ids[: self.opening], self.groups[: self.opening]
        twin._new_tokens = 0
        return twin

    def as_prefix(self, places: Indices) -> Self:
        """A tape of just these cached tokens, all counted as a prefix."""
        twin, places = copy(self), places[places < len(self.blocks)]
        twin.ids, twin.groups = [self.ids[at] for at in places], [Group.PREFIX] * len(places)
        twin.cached, twin.blocks = len(places), self.blocks[places]
        return twin

    def mark_cached(self) -> None:
        self.work.computed += self.backlog
        self.work.reencoded += max(self.backlog - self._new_tokens, 0)
        self.cached = len(self.ids) if self.keeps_cache else 0
        self._new_tokens = 0

    @abstractmethod
    def _make_way(self) -> int:
        """Prepare for a new word. Returns the place from which the tape is fed again."""

    def _add_word(self, word: str) -> None:
        ids = self.vocabulary.encode_word(word)
        self._insert(self._make_way(), ids, Group.SOURCE)
        self.word_ends = [*self.word_ends, self._source_length + len(ids)]  # forks share the list

    def _add_closing(self) -> None:
        """It arrives as a word does, but belongs to the prompt."""
        self._insert(self._make_way(), self.prompt.closing, Group.PREFIX)

    def _note(self, method: str, *arguments: Any) -> None:
        self.moves.append(Move(self.last_move, method, arguments))
        self.last_move = len(self.moves) - 1

    def _start(self) -> None:
        self._insert(0, self.prompt.prefix, Group.PREFIX)
        self.cached = self.shared = self.opening = len(self.ids)
        self._new_tokens = 0
        self._insert(len(self.ids), self.prompt.separator, Group.SEPARATOR)

    def _agreement(self, other: "Tape") -> int:
        """How many of the other's cached tokens stand here too."""
        pairs = zip(self.ids, self.groups, other.ids[: other.cached], other.groups, strict=False)
        return len([*takewhile(lambda pair: pair[:2] == pair[2:], pairs)])

    def _insert(self, place: int, ids: Sequence[int], group: Group) -> None:
        self.ids[place:place] = ids
        self.groups[place:place] = [group] * len(ids)
        self.cached = min(self.cached, place)
        self._new_tokens += len(ids)

    @property
    def _source_length(self) -> int:
        return self.word_ends[-1] if self.word_ends else 0

    @property
    def _target_side(self) -> int:
        return len(self.prompt.separator) + self._continued + self.written

    @property
    def _backtrack(self) -> int:
        """Tokens to feed again so that the next chunk is chosen in sight of a new word."""
        return 1 if self.written or self._continued else self._target_side


class KeptTape(Tape):
    """Tokens in order of arrival. A word goes in just before the last token written."""

    def _make_way(self) -> int:
        return len(self.ids) - self._backtrack


class RecomputedTape(Tape):
    """Tokens in a stock prompt's order. A word goes in before the separator."""

    keeps_target = False

    def _make_way(self) -> int:
        return len(self.ids) - self._target_side


class TurnTape(Tape):
    """A conversation. A word read after some output opens a new turn; nothing is taken back."""

    @property
    def source_cost(self) -> int:
        """Each may have a turn to itself."""
        return 1 + len(self.prompt.next_turn) + len(self.prompt.separator)

    def reopen_turn(self) -> None:
        """Take the separator off a turn of source, to see whether the model would put it there."""
        self._note("reopen_turn")
        length = len(self.ids) - len(self.prompt.separator)
        del self.ids[length:], self.groups[length:]
        self.cached = min(self.cached, length - 1)

    def _make_way(self) -> int:
        if self.groups[-1] is Group.TARGET:
            self._insert(len(self.ids), self.prompt.next_turn, Group.PREFIX)
            self._insert(len(self.ids), self.prompt.separator, Group.SEPARATOR)
        return len(self.ids) - len(self.prompt.separator)
