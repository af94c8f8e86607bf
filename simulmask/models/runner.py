"""One step of a model: what is asked of it, what it gives, and the loan of its attention."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import RLock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel

from simulmask.attention.cache import CacheManager, KeyValues
from simulmask.attention.step import IMPLEMENTATION
from simulmask.attention.tape import Indices, Tape
from simulmask.models.weights import decoding_mode

_LOCKS: WeakKeyDictionary[PreTrainedModel, Any] = WeakKeyDictionary()
# Not cuDNN's, which makes a plan for each new shape; nearly every step has one.
_BACK_ENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
Change = tuple[object, str, Any]  # an attribute's owner, its name, and its value for a while


class TokenPlace(NamedTuple):
    """A token in the backlog of one of a step's tapes."""

    tape: int
    place: int


@dataclass(frozen=True)
class StepInput:
    """The tapes whose backlog is to be computed, and what is wanted of it."""

    tapes: Sequence[Tape]
    rows: Sequence[TokenPlace] | None = None  # None: each tape's last token
    hidden_layers: Collection[int] = ()  # as in transformers, 0 is the embeddings
    attention_layers: Collection[int] = ()

    @property
    def wanted(self) -> Sequence[TokenPlace]:
        if self.rows is None:
            return [TokenPlace(number, len(tape.ids) - 1) for number, tape in enumerate(self.tapes)]
        if not all(
            self.tapes[n].cached <= place < len(self.tapes[n].ids) for n, place in self.rows
        ):
            raise ValueError("a row must be in its tape's backlog")
        return self.rows


@dataclass(frozen=True)
class StepOutput:
    """A line for each wanted row."""

    logits: Tensor  # [rows, vocabulary]
    hidden: dict[int, Tensor] = field(default_factory=dict)  # per layer: [rows, width]
    # Per layer: [rows, keys], the mean over heads. An encoder-decoder's keys are the encoder's.
    attention: dict[int, Tensor] = field(default_factory=dict)


class Runner(ABC):
    """Takes steps on one model, and holds the cache's tensors."""

    takes_guesses = True  # false if each further token of a step costs a pass of its own

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model
        self.key_values = KeyValues()
        self.mode = decoding_mode(model)

    @abstractmethod
    def step(self, asked: StepInput) -> StepOutput:
        """The tapes have their blocks, and stay as they are."""

    def compute(self, cache: CacheManager, asked: StepInput) -> StepOutput:
        """A step on the tapes' backlog. It counts as cached only once they are told so."""
        self.encode_prefixes(cache, asked.tapes)
        cache.allocate(asked.tapes)
        self.resize(cache.capacity)
        return self.step(asked)

    def encode_prefixes(self, cache: CacheManager, tapes: Sequence[Tape]) -> None:
        if prefixes := cache.missing_prefixes(tapes):
            self.compute(cache, StepInput(prefixes))
            for prefix in prefixes:
                cache.share(prefix)

    def retain(self, tapes: Sequence[Tape], prefixes: Iterable[Indices]) -> None:  # noqa: B027
        """Only these hold blocks now: free whatever else is kept beside `key_values`."""

    def resize(self, blocks: int) -> None:
        if blocks != self.key_values.capacity:
            with self.mode():
                self.key_values.resize(blocks)


class Takeover:
    """Routes a model's attention through our steps, for the length of a `with takeover():`.

    Or through another `implementation` of transformers'; None leaves the model's own.
    """

    def __init__(self, model: PreTrainedModel, implementation: str | None = IMPLEMENTATION) -> None:
        self._lock = _LOCKS.setdefault(model, RLock())  # translators may share a model
        # T5's stacks each have a config of their own.
        configs = (
            module.config for module in model.modules() if isinstance(module, PreTrainedModel)
        )
        self.changes: list[Change] = [
            (config, "_attn_implementation_internal", implementation)
            for config in configs
            if implementation
        ]

    @contextmanager
    def __call__(self, *further: Change) -> Iterator[None]:
        changes = [*self.changes, *further]
        with self._lock, sdpa_kernel(_BACK_ENDS):
            before = [vars(owner).get(name, self) for owner, name, _ in changes]
            try:
                for owner, name, value in changes:
                    vars(owner)[name] = value
                yield
            finally:
                for (owner, name, _), value in zip(changes, before, strict=True):
                    vars(owner)[name] = value
                    if value is self:  # the object had none of its own
                        del vars(owner)[name]
