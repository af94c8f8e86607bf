"""What the engine asks of a search. Scores are [branches, vocabulary]."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import isnan

import torch
from torch import Tensor

from simulmask.decoding.branch import Branch
from simulmask.decoding.choice import Choice
from simulmask.decoding.round import Shape


class Search(ABC):
    """The base of all searches. `shape` says how wide and how far one goes."""

    shape = Shape()

    def prepare(self, logits: Tensor) -> Tensor:
        """What the logit controls get to work on."""
        return logits

    @abstractmethod
    def propose(self, scores: Tensor, branches: Sequence[Branch]) -> list[list[Choice]]:
        """Each branch's candidates for its next token; none if all are ruled out."""


class OnePath(Search):
    """The base of searches that never fork. A subclass defines `choose`."""

    @abstractmethod
    def choose(self, scores: Tensor, branches: Sequence[Branch]) -> list[int]:
        """Each branch's next token."""

    def propose(self, scores: Tensor, branches: Sequence[Branch]) -> list[list[Choice]]:
        tokens = self.choose(scores, branches)
        index = torch.tensor(tokens, device=scores.device)[:, None]
        chosen = scores.log_softmax(-1).gather(1, index).flatten().tolist()
        return [
            [] if isnan(score) else [Choice(token, score)]
            for token, score in zip(tokens, chosen, strict=True)
        ]
