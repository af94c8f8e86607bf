"""What the engine needs to know about a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.positions import STOCK_SCHEME, Positions
from simulmask.attention.tape import Tape
from simulmask.models.architecture import text_config
from simulmask.models.graphs import Recorder
from simulmask.models.runner import Runner
from simulmask.text.languages import Language
from simulmask.text.prompt import EDITION, Prompt, PromptText, Wording
from simulmask.text.vocabulary import Vocabulary

USUAL_CONTEXT = 2048  # for a model that states none


class Cache(StrEnum):
    KEEP = "keep"
    RECOMPUTE = "recompute"


class History(StrEnum):
    """How earlier sentences stand before a new one."""

    TURNS = "turns"  # finished, as in a stock prompt
    KEPT = "kept"  # as they were streamed, with the cache kept; a model has to learn this
    JOINED = "joined"  # their sources as one text, and their targets as another


@dataclass(frozen=True)
class Task:
    """What the user asks of a model."""

    source: Language
    target: Language
    wording: Wording
    cache: Cache
    positions: str
    position_offset: int | None
    turns: bool  # source and target take turns, as in a conversation
    prompt: PromptText | None = None  # a checkpoint's, in place of rendering `wording`
    edition: int = EDITION  # of the defaults for what `wording` leaves open
    is_tuned: bool = False  # it has learnt, or is to learn, how to answer and when to stop
    fields: Mapping[str, str] = field(default_factory=dict)
    about: str = ""  # a standing text, such as a talk's abstract
    history: History = History.TURNS
    marks_end: bool = False  # a marker tells the model that the source is over
    marks_turns: bool = False  # the model itself says where each turn ends
    source_is_assumed: bool = field(default=False, compare=False)  # nothing named its language

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", {name: str(text) for name, text in self.fields.items()})


@dataclass(frozen=True)
class Layout:
    """How the model meets a task."""

    prompt: Prompt
    prompt_text: PromptText
    positions: Positions
    new_tape: Callable[..., Tape]  # it takes another `prompt` by keyword
    max_source_tokens: int
    max_target_tokens: int
    source_sees_target: bool = False
    history: History = History.JOINED


class Family(ABC):
    """How a kind of model is prompted, and how it takes packed steps."""

    stock_attention = "eager"  # the implementation that ours is checked against
    hears = False  # true if its source is sound

    def stock_caveat(self, config: PreTrainedConfig) -> str | None:
        """Why, at full size, the stock logits are not quite the right ones."""
        return None

    def decoder_layers(self, config: PreTrainedConfig) -> int:
        return int(text_config(config).num_hidden_layers)

    def context_length(self, config: PreTrainedConfig) -> int:
        return int(getattr(text_config(config), "max_position_embeddings", None) or USUAL_CONTEXT)

    def banned_ids(self, config: PreTrainedConfig) -> Sequence[int]:
        """Tokens that are never to be written."""
        return ()

    def check_weights(self, model: PreTrainedModel) -> None:  # noqa: B027
        """Raises InputError if transformers has loaded them wrongly."""

    def fitted(self, miniature: PreTrainedModel) -> Self:
        """One that knows what can only be measured."""
        return self

    def shortcut(self, config: PreTrainedConfig) -> Self | None:
        """One that is faster with packed weights, if it turns out to give the same logits."""
        return None

    def schemes(self, config: PreTrainedConfig) -> tuple[str, ...]:
        """The position schemes to try, the preferred first."""
        return (STOCK_SCHEME,)

    @abstractmethod
    def layout(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Layout:
        """Raises InputError if the model cannot do what is asked."""

    @abstractmethod
    def runner(
        self, model: PreTrainedModel, layout: Layout, record: Recorder | None = None
    ) -> Runner:
        """Raises in its steps if it cannot serve the model."""
