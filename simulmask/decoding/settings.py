"""How a sentence is to be translated, and what that comes to for one model."""

from collections import deque
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from simulmask.config.decoding import OutputOptions
from simulmask.config.logits import Logits
from simulmask.config.task import LanguageOptions
from simulmask.declaring import setting, takes
from simulmask.decoding.logits.controls import Controls, Pipeline
from simulmask.decoding.search import Greedy, Search
from simulmask.errors import InputError, require_number
from simulmask.models.setup import Setup
from simulmask.policies import Policy, WaitK
from simulmask.text.prompt import Wording
from simulmask.text.stop_criteria import StopTokenCriteria

_REMEMBERED = 64  # kinds of settings


@dataclass(frozen=True, kw_only=True)
class Settings(OutputOptions, LanguageOptions):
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

    prompt: Wording | None = setting()
    fields: Mapping[str, Any] | None = setting()
    policy: Policy | None = setting()
    search: Search | None = setting()
    logits: Logits | None = setting()
    seed: int | None = setting(least=0)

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


takes_settings = takes(Settings)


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
