"""What a policy is told, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

from simulmask.errors import InputError


class Action(Enum):
    """A policy's decision: `Action.READ` a source word, or `Action.WRITE` a chunk."""

    READ = "read"
    WRITE = "write"


@dataclass(frozen=True)
class Progress:
    """How far a sentence has come. It says nothing about source that has not been read.

    Example:
        >>> Progress(words_read=5, chunks_written=2).lag
        3
    """

    words_read: int
    chunks_written: int

    @property
    def lag(self) -> int:
        return self.words_read - self.chunks_written

    def after(self, chunks: int) -> "Progress":
        return Progress(self.words_read, self.chunks_written + chunks)


@dataclass(frozen=True)
class DraftChunk:
    """A chunk that the model proposes. Two are equal if their text is.

    Attributes:
        text: with its leading whitespace.
        probability: the model's own, of all its tokens together.
        attended_word: the latest source word, from 0, on which one of its tokens' attention rested.
    """

    text: str
    probability: float = field(default=1.0, compare=False)
    attended_word: int | None = field(default=None, compare=False)


Draft = tuple[DraftChunk, ...]


class Policy(ABC):
    """The base of all READ/WRITE policies. It is asked between chunks, until the source has ended.

    After a WRITE the model drafts `horizon` chunks, and `select` says which of them to write.
    Each sentence gets its own copy of the policy.

    Example:
        >>> class Behind(Policy):
        ...     def decide(self, progress):
        ...         return Action.WRITE if progress.lag > 3 else Action.READ
        >>> translator.translate(["The house is very small."], policy=Behind())[0].delays
        [4, 5, 5, 5, 5]
    """

    needs_beams = False

    @abstractmethod
    def decide(self, progress: Progress) -> Action:
        """Asked once a word has been read."""

    def horizon(self, progress: Progress) -> int:
        """How many chunks to draft."""
        return 1

    def select(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        """The start of one of the drafts, which come best first. Less than all of it means READ."""
        best = drafts[0]
        count = 1
        while count < len(best) and writes(self, progress.after(count)):
            count += 1
        return best[:count]

    def attention_layer(self, layers: int) -> int | None:
        """The layer, from 0, whose attention gives `DraftChunk.attended_word`."""
        return None


def writes(policy: Policy, progress: Progress) -> bool:
    """The policy's decision, which must be an `Action`."""
    if not isinstance(action := policy.decide(progress), Action):
        raise InputError(
            f"{type(policy).__name__}.decide must return Action.READ or Action.WRITE, "
            f"not {action!r}"
        )
    return action is Action.WRITE


def start_of_a_draft(answer: object, drafts: Sequence[Draft], method: str) -> tuple[int, int]:
    """Which draft a policy's answer is the start of, and how many chunks it has."""
    if isinstance(answer, Iterable) and not isinstance(answer, str):
        chosen = tuple(answer)
        for index, draft in enumerate(drafts):
            if draft[: len(chosen)] == chosen:
                return index, len(chosen)
    raise InputError(f"a policy's {method}() must return the start of one of the drafts")
