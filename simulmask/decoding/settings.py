"""How a sentence is to be translated."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from simulmask.decoding.logits.options import Logits
from simulmask.decoding.search import Greedy, Search
from simulmask.errors import InputError, require_count
from simulmask.policies import Policy, WaitK
from simulmask.text.prompt import Wording
from simulmask.text.stop_criteria import DEFAULT_CHUNK_TOKENS

Function = TypeVar("Function", bound=Callable[..., Any])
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
