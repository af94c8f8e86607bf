"""Earlier sentences, kept in view of the next."""

from collections.abc import Sequence
from typing import NamedTuple

from simulmask.attention.tape import Tape
from simulmask.models.setup import Setup

_SHARE = 4  # context may take a quarter of the model's room, on either side


class Context(NamedTuple):
    words: Sequence[str] = ()
    target: Sequence[int] = ()
    source_tokens: int = 0

    @classmethod
    def of(cls, earlier: Sequence[tuple[Sequence[str], str]], setup: Setup) -> "Context":
        """As many of the latest (source words, translation) pairs as fit."""
        layout, vocabulary, unit = setup.layout, setup.vocabulary, setup.task.target.unit
        for first in range(len(earlier)):
            words = [word for source, _ in earlier[first:] for word in source]
            text = unit.gap.join(target for _, target in earlier[first:])
            target = layout.prompt.encode_target(text, vocabulary, unit)[:-1]
            tokens = sum(len(vocabulary.encode_word(word)) for word in words)
            shares = tokens / layout.max_source_tokens, len(target) / layout.max_target_tokens
            if max(shares) <= 1 / _SHARE:
                return cls(words, target, tokens)
        return cls()

    def new_tape(self, setup: Setup) -> Tape:
        """A tape on which a sentence continues these."""
        tape = setup.layout.new_tape()
        tape.recall(self.words, self.target)
        return tape


NO_CONTEXT = Context()
