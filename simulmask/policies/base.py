"""What a policy is told, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any, cast

from simulmask.errors import InputError
from simulmask.policies.drafts import Answer, Draft, Question
from simulmask.policies.trade_off import TradeOff

DECISION_FILE = "decision.npz"  # a checkpoint's, with the weights of its policy
FindFile = Callable[[str], Path | None]


class Action(Enum):
    """A policy's decision: `Action.READ` a source word, or `Action.WRITE` a chunk."""

    READ = "read"
    WRITE = "write"


@dataclass(frozen=True)
class Progress:
    """How far a sentence has come. It holds nothing of the source that has not been read.

    Attributes:
        source: the words read, or the characters of a script without spaces.
        target: the text written.
        source_lang, target_lang: codes.
        fields: the sentence's own, such as the other columns of its row.
        answers: in `select`, one for each of the policy's `questions`.
        weighed: in `select`, what the policy's `weigh` gave for this sentence.
        words_per_read: 1 for text. A read of sound is worth a word for each 300 ms.

    Example:
        >>> Progress(words_read=5, chunks_written=2).lag
        3
    """

    words_read: int
    chunks_written: int
    source: Sequence[str] = field(default=(), compare=False)
    target: str = field(default="", compare=False)
    source_lang: str = field(default="", compare=False)
    target_lang: str = field(default="", compare=False)
    fields: Mapping[str, str] = field(default_factory=dict, compare=False)
    answers: Sequence[Answer] = field(default=(), compare=False, repr=False)
    words_per_read: float = field(default=1, compare=False, repr=False)
    weighed: Any = field(default=None, compare=False, repr=False)

    @property
    def words_heard(self) -> int:
        """`words_read`, or for sound the words that those reads are worth."""
        return int(round(self.words_read * self.words_per_read, 6))

    @property
    def lag(self) -> int:
        return self.words_heard - self.chunks_written

    def after(self, chunks: int, text: str = "") -> "Progress":
        """As it would be once so many more chunks, with that text, are written."""
        return replace(self, chunks_written=self.chunks_written + chunks, target=self.target + text)

    def writable(self, drafts: Sequence[Draft]) -> list[Draft]:
        """All that a policy may write from: `drafts`, then those of its answers."""
        return [*drafts, *(answer.draft for answer in self.answers)]


Case = tuple[Progress, Sequence[Draft]]  # what `Policy.select` is about to get


class Policy(ABC):
    """The base of all READ/WRITE policies. It is asked between chunks, until the source has ended.

    After a WRITE the model drafts `horizon` chunks, and `select` says which of them to write.
    Each sentence gets its own copy of the policy, but for attributes that are models or tokenizers.

    Example:
        >>> class Behind(Policy):
        ...     def decide(self, progress):
        ...         return Action.WRITE if progress.lag > 3 else Action.READ
        >>> translator.translate(["The house is very small."], policy=Behind())[0].delays
        [4, 5, 5, 5, 5]
    """

    needs_beams = needs_markers = False
    reads_whole_lines = False  # true if it waits even past the end of a sentence
    trade_off: TradeOff | None = None  # the setting that `tune` varies

    @abstractmethod
    def decide(self, progress: Progress) -> Action:
        """Asked once a word has been read."""

    def horizon(self, progress: Progress) -> int:
        """How many chunks to draft."""
        return 1

    def questions(self, progress: Progress) -> Sequence[Question]:
        """Asked with `horizon`. They share the draft's steps, and count towards its cost."""
        return ()

    def weigh(self, cases: Sequence[Case]) -> Sequence[Any]:
        """A value for each sentence that has drafts at this step, computed as one batch.

        It is asked before `select`, and of no sentence's own copy, so it can keep no state.
        """
        return [None] * len(cases)

    def select(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        """The start of one of the drafts, which come best first. Less than all of it means READ."""
        best = drafts[0]
        count = 1
        while count < len(best) and writes(
            self, progress.after(count, "".join(chunk.text for chunk in best[:count]))
        ):
            count += 1
        return best[:count]

    def for_checkpoint(self, find: FindFile) -> "Policy":
        """The policy to run with this model. `find` gives a file of its folder by name, or None.

        A policy that is an `nn.Module` gets the weights that it was trained to with that model.
        """
        if not hasattr(self, "state_dict"):
            return self
        from simulmask.policies.weights import with_weights  # it needs torch

        return cast(Policy, with_weights(cast(Any, self), find(DECISION_FILE)))

    def tail_mask(self) -> int | None:
        """The `tail` of a sentence that sets none."""
        return None

    def attention_layer(self, layers: int) -> int | None:
        """The layer, from 0, whose attention gives `DraftChunk.attention`."""
        return None

    def hidden_layer(self, layers: int) -> int | None:
        """Whose output gives `DraftChunk.hidden`: 0 is the embeddings, `layers` the last."""
        return None


def overrides(policy: Policy, method: str) -> bool:
    return getattr(getattr(policy, method), "__func__", None) is not getattr(Policy, method)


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
