"""What the model proposes to a policy, and what a policy may ask of the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulmask.declaring import check
from simulmask.errors import InputError

Vector = NDArray[np.float32]


class Distribution:
    """The model's own distribution over the tokens that may come next, before any logit control.

    Nothing is computed of it until it is looked at.
    """

    def __init__(self, row: Any, decode: Callable[[Sequence[int]], str]) -> None:
        self._row, self._decode = row, decode  # a tensor of log-probabilities, on any device

    @cached_property
    def log_probabilities(self) -> Vector:
        """By token id."""
        return np.asarray(self._row.cpu())

    @cached_property
    def entropy(self) -> float:
        """In nats."""
        return max(self._mean(-self.log_probabilities), 0.0)

    def divergence(self, other: "Distribution") -> float:
        """KL(self || other), in nats."""
        with np.errstate(invalid="ignore"):
            return max(self._mean(self.log_probabilities - other.log_probabilities), 0.0)

    def best(self, count: int = 5) -> list[tuple[str, float]]:
        """The likeliest tokens, each as its text and its probability."""
        top = self._row.topk(min(count, len(self._row)))
        pairs = zip(top.indices.tolist(), top.values.exp().tolist(), strict=True)
        return [(self._decode([token]), chance) for token, chance in pairs]

    def _mean(self, values: Vector) -> float:
        chances = np.exp(self.log_probabilities)
        return float((chances * np.where(chances > 0, values, 0)).sum())


@dataclass(frozen=True)
class DraftChunk:
    """A chunk that the model proposes. Two are equal if their text is.

    Attributes:
        text: with its leading whitespace.
        probability: the model's own, of all its tokens together.
        attended_word: the latest source word, from 0, on which one of its tokens' attention rested.
        ids: its tokens.
        distribution: that from which its first token was chosen.
        attention: the weight of each source word read, as the mean over the chunk's tokens.
            It and `attended_word` need `Policy.attention_layer`.
        hidden: the state from which its first token was chosen. It needs `Policy.hidden_layer`.
        ending: why the chunk is over.
    """

    text: str
    probability: float = field(default=1.0, compare=False)
    attended_word: int | None = field(default=None, compare=False)
    ids: tuple[int, ...] = field(default=(), compare=False)
    distribution: Distribution | None = field(default=None, compare=False, repr=False)
    attention: Vector | None = field(default=None, compare=False, repr=False)
    hidden: Vector | None = field(default=None, compare=False, repr=False)
    ending: str = field(default="", compare=False, repr=False)

    @property
    def entropy(self) -> float:
        """Of its `distribution`, in nats."""
        return self.distribution.entropy if self.distribution else 0.0

    @property
    def alternatives(self) -> list[tuple[str, float]]:
        """The five likeliest first tokens, each as its text and its probability."""
        return self.distribution.best() if self.distribution else []


Draft = tuple[DraftChunk, ...]


@dataclass(frozen=True)
class Question:
    """How the model would go on from the target so far, if the source were another.

    Args:
        words: how many of the words read it sees; None is all of them.
        guess: text that it sees after those, as far as the model has room.
        chunks: how many it drafts. With 0, the `Answer` has only a distribution.
        is_whole: the source is over there. Only a model with an end marker can tell.

    Example:
        >>> class Curious(WaitK):
        ...     def questions(self, progress):
        ...         return [Question(guess="night.", chunks=2)]
        ...     def select(self, progress, drafts):
        ...         return progress.answers[0].draft[:1]
        >>> translator.translate(["Good morning."], policy=Curious(1))[0].chunks[0]
        Chunk(text='Gute', delay=1)
    """

    words: int | None = None
    guess: str = ""
    chunks: int = 1
    is_whole: bool = False

    def __post_init__(self) -> None:
        check("a question's words", self.words or 0, int, least=0)
        check("a question's chunks", self.chunks, int, least=0)
        if not isinstance(self.guess, str):
            raise InputError(f"a question's guess must be text, not {self.guess!r}")


@dataclass(frozen=True)
class TurnQuestion(Question):
    """Whether a model that marks its turns would end the source's turn here."""

    chunks: int = 0


@dataclass(frozen=True)
class Answer:
    """The model's reply to a `Question`: its best draft, and the distribution of the next token."""

    draft: Draft
    distribution: Distribution
    turn_ends: float | None = None  # for a `TurnQuestion`: the probability of that
