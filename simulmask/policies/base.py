"""What a policy is told, and what it answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum


class Action(Enum):
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True)
class Progress:
    """How far a sentence has come. It says nothing about source that has not been read."""

    words_read: int
    chunks_written: int


class Policy(ABC):
    """Asked between chunks, once a word has been read. Each sentence gets its own copy."""

    @abstractmethod
    def decide(self, progress: Progress) -> Action:
        """A READ after the last source word counts as WRITE."""
