"""The tokens of one sentence, in the order in which the model takes them.

The KV cache always holds the start of the tape. A tape's kind decides where a newly read word
goes; everything after that point is fed again. That is all a rollback is.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum

from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary


class Group(IntEnum):
    PREFIX = 0
    SOURCE = 1
    SEPARATOR = 2
    TARGET = 3


class Tape(ABC):
    def __init__(self, prompt: Prompt, vocabulary: Vocabulary) -> None:
        self.prompt = prompt
        self.vocabulary = vocabulary
        self.ids: list[int] = []
        self.groups: list[Group] = []
        self.cached = 0  # leading tokens whose keys and values are in the cache
        self.computed = 0  # tokens that went through the model, repeats included
        self.written = 0
        self._start()

    @abstractmethod
    def read(self, word: str) -> None:
        """Take in one source word. Called between chunks only."""

    def write(self, token: int) -> None:
        self._insert(len(self.ids), [token], Group.TARGET)
        self.written += 1

    def rewind(self, written: int) -> None:
        """Keep the first `written` target tokens. The last token left is fed again."""
        length = len(self.ids) - (self.written - written)
        del self.ids[length:], self.groups[length:]
        self.written = written
        self.cached = min(self.cached, length - 1)

    @property
    def backlog(self) -> int:
        """How many tokens the next step has to compute."""
        return len(self.ids) - self.cached

    def mark_cached(self) -> None:
        self.computed += self.backlog
        self.cached = len(self.ids)

    def _start(self) -> None:
        self._insert(0, self.prompt.prefix, Group.PREFIX)
        self._insert(len(self.ids), self.prompt.separator, Group.SEPARATOR)
        self.cached = len(self.prompt.prefix)  # every cache slot starts with it

    def _insert(self, place: int, ids: Sequence[int], group: Group) -> None:
        self.ids[place:place] = ids
        self.groups[place:place] = [group] * len(ids)
        self.cached = min(self.cached, place)

    @property
    def _target_side(self) -> int:
        return len(self.prompt.separator) + self.written

    @property
    def _backtrack(self) -> int:
        """Tokens to feed again so that the next chunk is chosen in sight of a new word."""
        return 1 if self.written else self._target_side


class KeptTape(Tape):
    """Tokens in order of arrival. A word goes in just before the last token written."""

    def read(self, word: str) -> None:
        place = len(self.ids) - self._backtrack
        self._insert(place, self.vocabulary.encode_word(word), Group.SOURCE)


class RecomputedTape(Tape):
    """Tokens in a stock prompt's order. A word goes in before the separator."""

    def read(self, word: str) -> None:
        place = len(self.ids) - self._target_side
        self._insert(place, self.vocabulary.encode_word(word), Group.SOURCE)


class TurnTape(Tape):
    """A conversation. A word read after some output opens a new turn; nothing is taken back."""

    def read(self, word: str) -> None:
        if self.groups[-1] is Group.TARGET:
            self._insert(len(self.ids), self.prompt.next_turn, Group.PREFIX)
            self._insert(len(self.ids), self.prompt.separator, Group.SEPARATOR)
        place = len(self.ids) - len(self.prompt.separator)
        self._insert(place, self.vocabulary.encode_word(word), Group.SOURCE)


class DecoderTape(Tape):
    """For encoder-decoder models: the decoder's tokens, with the encoder's input beside them."""

    def __init__(self, prompt: Prompt, vocabulary: Vocabulary, *, keep: bool) -> None:
        super().__init__(prompt, vocabulary)
        self.encoder_ids: list[int] = []
        self.is_encoded = False
        self._keep = keep
        self._source = ""

    def read(self, word: str) -> None:
        # The encoder starts afresh, so it can have the tokens it knows rather than one
        # character at a time. SentencePiece opens every text with a space.
        self._source += word
        source = self.vocabulary.encode(f" {self._source.lstrip()}")
        self.encoder_ids = [*self.prompt.prefix, *source, *self.prompt.source_end]
        self.is_encoded = False
        self.cached = min(self.cached, len(self.ids) - self._backtrack) if self._keep else 0

    @property
    def backlog(self) -> int:
        return super().backlog + (0 if self.is_encoded else len(self.encoder_ids))

    def mark_cached(self) -> None:
        super().mark_cached()
        self.is_encoded = True

    def _start(self) -> None:
        self._insert(0, self.prompt.separator, Group.SEPARATOR)
