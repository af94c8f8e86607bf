"""How a sentence is to be translated, and what that comes to for one model."""

import inspect
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import torch

from simulmask.decoding.logits.controls import Controls, Pipeline
from simulmask.decoding.logits.options import Logits
from simulmask.decoding.search import Greedy, Search
from simulmask.errors import InputError, require_count, require_number
from simulmask.models.setup import Setup
from simulmask.policies import Policy, WaitK
from simulmask.text.prompt import Wording
from simulmask.text.stop_criteria import DEFAULT_CHUNK_TOKENS, StopTokenCriteria

Function = TypeVar("Function", bound=Callable[..., Any])
_REMEMBERED = 64  # kinds of settings
_LEAST = {"max_chunk_tokens": 1, "max_target_tokens": 1, "seed": 0, "tail": 0}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to translate a sentence. A translator has defaults, and any sentence may override them.

    Args:
        source_lang, target_lang: codes or English names; None takes the model's `Setup`.
        prompt: the `Wording`; likewise.
        fields: text for the names in braces that the prompt holds, and for the policy.
        policy: when to read and write; None is wait-3.
        search: how to choose tokens; None is greedy.
        logits: controls on the scores.
        stop_tokens: more tokens that end the sentence, by id or text.
        max_chunk_tokens: a longer word is written in parts.
        max_target_tokens: a cap on the output; None is the model's room.
        seed: for a search that draws, in place of its own.
        tail: also show the draft past what is written, less so many tokens; None shows none.

    Example:
        >>> translator.settings.override(target_lang="fr", seed=1).target_lang
        'fr'
    """

    source_lang: str | None = None
    target_lang: str | None = None
    prompt: Wording | None = None
    fields: Mapping[str, str] | None = None
    policy: Policy | None = None
    search: Search | None = None
    logits: Logits | None = None
    stop_tokens: Sequence[int | str] = ()
    max_chunk_tokens: int = DEFAULT_CHUNK_TOKENS
    max_target_tokens: int | None = None
    seed: int | None = None
    tail: int | None = None

    def __post_init__(self) -> None:
        for name, kind in {
            "prompt": Wording,
            "search": Search,
            "logits": Logits,
            "fields": Mapping,
        }.items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise InputError(f"{name} must be a {kind.__name__}, not {value!r}")
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None:
                require_count(name, value, least)

    @property
    def tail_mask(self) -> int | None:
        """`tail`, or else what the policy asks for."""
        return self.policy.tail_mask() if self.tail is None and self.policy else self.tail

    def override(self, **changes: Any) -> "Settings":
        """These settings with others in their place. None changes nothing; `fields` add up."""
        if unknown := changes.keys() - self.__dataclass_fields__.keys():
            known = ", ".join(self.__dataclass_fields__)
            raise TypeError(f"{min(unknown)!r} is no setting of a sentence; these are: {known}")
        if self.fields and changes.get("fields"):
            changes["fields"] = {**self.fields, **changes["fields"]}
        return replace(self, **{key: one for key, one in changes.items() if one is not None})


DEFAULTS = Settings(policy=WaitK(), search=Greedy(), logits=Logits())


def takes_settings(function: Function) -> Function:
    """Shows the fields of `Settings` in place of `**settings`, for `help()` and notebooks."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    kind = inspect.Parameter.KEYWORD_ONLY
    more = [inspect.Parameter(one.name, kind, default=one.default) for one in fields(Settings)]
    function.__signature__ = signature.replace(parameters=[*own, *more])  # type: ignore[attr-defined]
    return function


class Rules:
    """The prompt, chunk ends and logit controls that some settings come to, for one model."""

    def __init__(self, setup: Setup, settings: Settings, device: torch.device) -> None:
        self.setup = setup
        room = setup.plan.max_target_tokens
        self.max_target_tokens = min(settings.max_target_tokens or room, room)
        try:  # for the target only: in the source they stay ordinary tokens
            vocabulary = setup.vocabulary.target_side.ending_at(settings.stop_tokens)
        except InputError as error:
            raise InputError(f"stop_tokens: {error}") from None
        unit, logits = setup.request.target.unit, settings.logits or Logits()
        self.criteria = StopTokenCriteria(
            settings.max_chunk_tokens, vocabulary, unit=unit, stop=setup.plan.prompt_text.stop
        )
        controls = Controls(logits, vocabulary, setup.request, self.max_target_tokens, device)
        self.pipeline = Pipeline(controls, setup.card.banned_ids)

    def with_fields(self, fields: Mapping[str, Any] | None) -> "Rules":
        """With a sentence's own prompt. The controls stay shared."""
        twin = copy(self)
        twin.setup = self.setup.with_fields({key: str(one) for key, one in (fields or {}).items()})
        return twin


class Rulebook:
    """Settles settings against a model. Equal ones get the same `Rules`, and so share work."""

    def __init__(self, setup: Setup, device: torch.device) -> None:
        self._setup, self._device = setup, device
        self._varied = lru_cache(_REMEMBERED)(setup.varied)
        self._recent: deque[tuple[Settings, Rules]] = deque(maxlen=_REMEMBERED)

    def __getitem__(self, settings: Settings) -> Rules:
        """Raises InputError if the model cannot do what they ask."""
        key = replace(settings, policy=None, search=None, seed=None, fields=None, tail=None)
        if known := next((rules for one, rules in self._recent if one == key), None):
            return known
        # The caller may go on to change their lists.
        logits = key.logits and Logits(
            **{name: copy(one) for name, one in vars(key.logits).items()}
        )
        key = replace(key, logits=logits, stop_tokens=copy(key.stop_tokens))
        rules = Rules(self._varied(key.source_lang, key.target_lang, key.prompt), key, self._device)
        self._recent.appendleft((key, rules))
        return rules


class Watch(NamedTuple):
    """The layers that a policy wants to see."""

    attention: int | None
    hidden: int | None


def watched_layers(settings: Settings, setup: Setup) -> Watch:
    """Raises if the policy does not suit the search or the model."""
    policy, search = settings.policy or WaitK(), settings.search or Greedy()
    policy = policy.for_checkpoint(setup.card.file)
    if policy.needs_beams and search.shape.beams == 1:
        raise InputError("this policy compares beams: add search=beam, with two or more")
    layers = setup.family.decoder_layers(setup.card.config)
    watch = Watch(policy.attention_layer(layers), policy.hidden_layer(layers))
    if watch.attention is not None:
        job = "a policy that watches attention"
        setup.card.admission.require_packed(job, "choose another policy")
        require_number("a policy's attention_layer()", watch.attention, least=0, below=layers)
    if watch.hidden is not None:
        require_number("a policy's hidden_layer()", watch.hidden, least=0, most=layers)
    return watch
