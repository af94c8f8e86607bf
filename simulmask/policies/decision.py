"""READ/WRITE decisions that have weights."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from simulmask.errors import InputError
from simulmask.hashing import file_version
from simulmask.policies.base import FindFile, Policy, Progress
from simulmask.policies.drafts import DraftChunk
from simulmask.policies.learned import Learned
from simulmask.policies.weights import load_weights, read_weights

_WIDTH, _DROPOUT = 128, 0.5
_USUAL_LAG = 3


class Drafts(NamedTuple):
    """Chunks that a `Decision` is to judge, as tensors in float32 with a row for each.

    Attributes:
        hidden: [rows, width], the state from which the chunk's first token was chosen.
        probability: of all its tokens together.
        entropy: of its first token's distribution.
        lag, words_read: as in `Progress`.
    """

    hidden: Tensor
    probability: Tensor
    entropy: Tensor
    lag: Tensor
    words_read: Tensor

    @classmethod
    def of(cls, chunks: Sequence[tuple[Progress, DraftChunk]]) -> "Drafts":
        states: Any = [chunk.hidden for _, chunk in chunks]
        figures = [
            (chunk.probability, chunk.entropy, progress.lag, progress.words_read)
            for progress, chunk in chunks
        ]
        return cls(torch.from_numpy(np.stack(states)), *torch.tensor(figures).float().unbind(1))

    def rows(self, index: Tensor) -> "Drafts":
        return Drafts(*(column[index] for column in self))


class Decision(Learned, nn.Module):
    """The base of policies whose weights judge each chunk. A subclass defines `forward`.

    That takes `Drafts`, and gives for each the logit of the risk that writing it is a mistake.
    Training saves the weights in the checkpoint, and they come back with it.

    Args:
        layer: whose state it reads: 0 is the embeddings and -1 the last; None is five sixths up.
        threshold, min_lag, max_lag: as for `Learned`.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # as torch expects of a module

    def __init__(self, layer: int | None = None, threshold: float = 0.5, **bounds: Any) -> None:
        nn.Module.__init__(self)
        super().__init__(threshold=threshold, **bounds)
        self.layer = layer

    @property
    def decision(self) -> "Decision":
        return self

    def for_checkpoint(self, find: FindFile) -> Any:
        return Policy.for_checkpoint(self, find)

    def hidden_layer(self, layers: int) -> int:
        if self.layer is None:
            return -(-5 * layers // 6)
        return self.layer if self.layer >= 0 else layers + 1 + self.layer

    def logits(self, drafts: Drafts) -> Tensor:
        """[rows]: its `forward`, on its own device."""
        like = next(self.parameters(), drafts.hidden)
        values = self(Drafts(*(column.to(like) for column in drafts)))
        if not isinstance(values, Tensor) or values.numel() != len(drafts.hidden):
            raise InputError(f"{type(self).__name__}.forward must give a value for each draft")
        return values.flatten().float()

    @torch.no_grad()
    def risks(self, chunks: Sequence[tuple[Progress, DraftChunk]]) -> list[float]:
        """From 0 to 1."""
        return self.eval().logits(Drafts.of(chunks)).sigmoid().tolist() if chunks else []


class Perceptron(Decision):
    """The built-in one: a hidden layer, over all of a draft's standardised features.

    Some drafts stay risky however long it waits, and hold up all that follows. Others are written
    so early that one more word would have cost next to nothing. So it may be given a `haste`, by
    which each word of lag beyond the usual lowers the logit, and each word short of it raises it.
    """

    mean: Tensor
    spread: Tensor
    haste: Tensor

    def __init__(self, features: int, layer: int | None) -> None:
        super().__init__(layer)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.register_buffer("haste", torch.zeros(()))
        self.inner, self.outer = nn.Linear(features, _WIDTH), nn.Linear(_WIDTH, 1)
        self.dropout = nn.Dropout(_DROPOUT)

    @classmethod
    def scaled_to(cls, drafts: Drafts, layer: int) -> "Perceptron":
        seen = _features(drafts)
        made = cls(seen.shape[1], layer)
        made.mean, made.spread = seen.mean(0), seen.std(0, correction=0) + 1e-4
        made.spread[drafts.hidden.shape[1] :] /= 5  # or the state would drown the other features
        return made

    def forward(self, drafts: Drafts) -> Tensor:
        seen = (_features(drafts) - self.mean) / self.spread
        logits = self.outer(self.dropout(self.inner(seen).relu()))[:, 0]
        return logits - self.haste * (drafts.lag - _USUAL_LAG)


def _features(drafts: Drafts) -> Tensor:
    doubt = drafts.probability, drafts.probability.clamp(min=1e-6).log(), drafts.entropy
    place = drafts.lag.clamp(-4, 8), drafts.words_read.clamp(max=8)
    return torch.column_stack([drafts.hidden, *doubt, *place])


def stored_decision(path: Path) -> Perceptron:
    """All who ask get the same one."""
    return _stored(path, file_version(path))


@lru_cache(4)
def _stored(path: Path, _version: str) -> Perceptron:
    if (stored := read_weights(path)).kind != Perceptron.__name__:
        raise InputError(f"this model's decision is a {stored.kind}: make that the policy")
    with torch.random.fork_rng(devices=[]):
        decision = Perceptron(len(stored.weights.get("mean", ())), stored.layer)
    load_weights(decision, path)
    return decision
