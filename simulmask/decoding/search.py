"""Choosing tokens from logits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from simulmask.decoding.stream import Stream


class Search(ABC):
    @abstractmethod
    def choose(self, logits: Tensor, streams: Sequence[Stream]) -> list[int]:
        """logits [streams, vocabulary] -> each stream's next token."""


@dataclass(frozen=True)
class Greedy(Search):
    def choose(self, logits: Tensor, streams: Sequence[Stream]) -> list[int]:
        return logits.argmax(-1).tolist()
