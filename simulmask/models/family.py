"""What the engine needs to know about a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.positions import Positions
from simulmask.attention.tape import Tape
from simulmask.models.graphs import Recorder
from simulmask.models.runner import Runner
from simulmask.text.languages import Language
from simulmask.text.prompt import Prompt, PromptText, Wording
from simulmask.text.vocabulary import Vocabulary


class Cache(StrEnum):
    KEEP = "keep"
    RECOMPUTE = "recompute"


@dataclass(frozen=True)
class Request:
    """What the user asks of a model."""

    source: Language
    target: Language
    wording: Wording
    cache: Cache
    positions: str
    position_offset: int | None
    turns: bool  # source and target take turns, as in a conversation
    prompt: PromptText | None = None  # a checkpoint's, in place of rendering `wording`


@dataclass(frozen=True)
class Plan:
    """How the model meets a request."""

    prompt: Prompt
    prompt_text: PromptText
    positions: Positions
    new_tape: Callable[[], Tape]
    max_source_tokens: int
    max_target_tokens: int
    source_sees_target: bool = False


class Family(ABC):
    decoder_layers_key = "num_hidden_layers"  # in the config

    def schemes(self, config: PreTrainedConfig) -> tuple[str, ...]:
        """The position schemes under which it can keep its cache, the default first."""
        return ("arrival",)

    @abstractmethod
    def plan(self, config: PreTrainedConfig, vocabulary: Vocabulary, request: Request) -> Plan:
        """Raises InputError if the model cannot do what is asked."""

    @abstractmethod
    def runner(self, model: PreTrainedModel, plan: Plan, record: Recorder | None = None) -> Runner:
        """`record` is given only if `can_replay`."""

    def can_replay(self, config: PreTrainedConfig) -> bool:
        """True if a step never moves a value between host and device, so it can be recorded."""
        return False
