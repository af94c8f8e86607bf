"""The tokens that no search may choose."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from simulmask.decoding.stream import Stream
from simulmask.text.vocabulary import Vocabulary


class TokenRules:
    """Rules out banned ids, and the continuation of a word that was written as whole."""

    def __init__(self, vocabulary: Vocabulary, banned_ids: Collection[int]) -> None:
        self._opening_ids = [*vocabulary.word_opening_ids, *vocabulary.end_ids]
        self._banned_ids = list(banned_ids)
        self._forbidden: Tensor | None = None

    def __call__(self, logits: Tensor, streams: Sequence[Stream]) -> Tensor:
        if self._forbidden is None:
            self._forbidden = self._table(logits.shape[-1]).to(logits.device)
        cases = [int(stream.must_open_word) for stream in streams]
        return logits.masked_fill(self._forbidden[cases], -torch.inf)

    def _table(self, size: int) -> Tensor:
        """[2, vocabulary]: row 0 holds anywhere, row 1 after a whole word."""
        forbidden = torch.zeros(2, size, dtype=torch.bool)
        forbidden[1] = True
        forbidden[1, [token for token in self._opening_ids if token < size]] = False
        forbidden[:, self._banned_ids] = True
        return forbidden
