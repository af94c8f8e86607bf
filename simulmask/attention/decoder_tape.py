"""The tape of an encoder-decoder model."""

from collections.abc import Sequence

import numpy as np

from simulmask.attention.tape import NO_BLOCKS, Group, Indices, Tape
from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary


class DecoderTape(Tape):
    """The decoder's tokens, with the encoder's input beside them."""

    def __init__(self, prompt: Prompt, vocabulary: Vocabulary, *, keep: bool) -> None:
        super().__init__(prompt, vocabulary)
        self.encoder_ids = [*prompt.prefix, *prompt.source_end] or [*prompt.closing]  # never none
        self.is_encoded = False
        self.source_blocks = NO_BLOCKS  # for the decoder's keys of the encoder's output
        self._new_tokens += len(self.encoder_ids)
        self.keeps_target = keep
        self._source = ""
        self._kept_sources: Sequence[Sequence[int]] = ()

    @property
    def sources(self) -> Sequence[Sequence[int]]:
        kept = self._kept_sources[: self.cached]
        return [*kept, *[self.encoder_ids] * (len(self.ids) - len(kept))]

    @property
    def backlog(self) -> int:
        return super().backlog + (0 if self.is_encoded else len(self.encoder_ids))

    @property
    def source_places(self) -> Sequence[int]:
        return range(len(self.prompt.prefix), len(self.prompt.prefix) + self._source_length)

    @property
    def held(self) -> Indices:
        return np.concatenate([super().held, self.source_blocks if self.is_encoded else NO_BLOCKS])

    def borrow(self, other: Tape) -> None:
        self.work, self._new_tokens = other.work, 0  # every key depends on the whole source

    def take(self, blocks: Indices) -> None:
        if not self.is_encoded:
            count = len(self.encoder_ids)
            self.source_blocks, blocks = blocks[:count], blocks[count:]
        super().take(blocks)

    def evict(self) -> None:
        """Kept target keys stay: they were made in sight of sources that are gone."""
        self.is_encoded = False
        if not self.keeps_target:
            super().evict()

    def mark_cached(self) -> None:
        if self.keeps_target:  # only here do keys depend on when they were computed
            self._note("mark_cached")
            self._kept_sources = self.sources
        super().mark_cached()
        self.is_encoded = self.keeps_cache

    def _add_word(self, word: str) -> None:
        # The encoder starts afresh, so it can have the tokens it knows rather than one
        # character at a time. SentencePiece opens every text with a space.
        self._source += word
        source = self.vocabulary.encode(f" {self._source.lstrip()}")
        self._encode_anew([*self.prompt.prefix, *source, *self.prompt.source_end], len(source))

    def _add_closing(self) -> None:
        self._new_tokens += len(self.prompt.closing)
        self._encode_anew([*self.encoder_ids, *self.prompt.closing])

    def _encode_anew(self, ids: list[int], word_end: int | None = None) -> None:
        if word_end is not None:
            self._new_tokens += word_end - self._source_length
            self.word_ends = [*self.word_ends, word_end]
        self.encoder_ids, self.is_encoded = ids or self.encoder_ids, False
        self.cached = min(self.cached, self._make_way())

    def _make_way(self) -> int:
        return len(self.ids) - self._backtrack if self.keeps_target else 0

    def _start(self) -> None:
        self._insert(0, self.prompt.separator, Group.SEPARATOR)
