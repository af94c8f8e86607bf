"""Changes to some of a batch's scores.

The host works out which, and they reach the device in one copy, however many rows there are.
"""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

Tokens = Sequence[Collection[int]]  # for each row of the scores


def cells(scores: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
    """Their rows and columns."""
    rows = np.repeat(np.arange(len(tokens)), list(map(len, tokens)))
    columns = np.fromiter(chain.from_iterable(tokens), np.int64)
    placed = torch.from_numpy(np.stack([rows, columns])).to(scores.device)
    return placed[0], placed[1]


def ban(scores: Tensor, tokens: Tokens) -> Tensor:
    """A tokenizer may have tokens that the model has no score for."""
    if any(tokens):
        size = scores.shape[1]
        known = [[token for token in row if token < size] for row in tokens]
        scores.index_put_(cells(scores, known), scores.new_full((), -torch.inf))
    return scores


def force(scores: Tensor, tokens: Tokens) -> Tensor:
    """A row that has tokens is left with no others."""
    if any(tokens):
        rows, columns = cells(scores, tokens)
        scores.index_fill_(0, rows, -torch.inf).index_put_((rows, columns), scores.new_zeros(()))
    return scores
