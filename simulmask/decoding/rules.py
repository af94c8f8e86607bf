"""What a sentence's settings come to for one model."""

from collections import deque
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch

from simulmask.config.logits import Logits
from simulmask.decoding.guard import Guard, LoopGuard
from simulmask.decoding.logits.controls import Controls, Pipeline
from simulmask.decoding.settings import Settings
from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.text.sentence_ends import sentence_starters
from simulmask.text.stop_criteria import StopTokenCriteria

_REMEMBERED = 64  # kinds of settings
_NOT_IN_RULES = "policy", "search", "seed", "fields", "about", "tail"


class OutputRules:
    """The prompt, chunk ends, logit controls and guard that settings come to, for one model."""

    def __init__(self, setup: Setup, settings: Settings, device: torch.device) -> None:
        self.setup = setup
        room = setup.layout.max_target_tokens
        self.max_target_tokens = min(settings.max_target_tokens or room, room)
        try:  # for the target only: in the source they stay ordinary tokens
            vocabulary = setup.vocabulary.target_side.ending_at(settings.stop_tokens)
        except InputError as error:
            raise InputError(f"stop_tokens: {error}") from None
        hears = setup.family.hears
        self.guard = (LoopGuard if hears else Guard)(setup) if settings.protect else None
        self.protects_source = settings.protect and not hears
        if self.protects_source:
            vocabulary = vocabulary.showing_holes
            sentence_starters(setup.task.source)  # loads the word lists, or a first word would wait
        unit, logits = setup.task.target.unit, settings.logits or Logits()
        self.criteria = StopTokenCriteria(
            settings.max_chunk_tokens, vocabulary, unit=unit, stop=setup.layout.prompt_text.stop
        )
        controls = Controls(logits, vocabulary, setup.task, self.max_target_tokens, device)
        self.pipeline = Pipeline(controls, setup.card.banned_ids)

    def with_texts(self, settings: Settings) -> "OutputRules":
        """With a sentence's own `fields` and `about` in its prompt. The controls stay shared."""
        twin = copy(self)
        twin.setup = self.setup.varied(fields=settings.fields or {})
        if settings.about:
            twin.setup = twin.setup.amended(about=settings.about)
        return twin


class RulesCache:
    """The `OutputRules` for each kind of settings. Equal ones get the same, and so share work."""

    def __init__(self, setup: Setup, device: torch.device) -> None:
        self._setup, self._device = setup, device
        self._varied = lru_cache(_REMEMBERED)(setup.varied)
        self._recent: deque[tuple[Settings, OutputRules]] = deque(maxlen=_REMEMBERED)

    def __getitem__(self, settings: Settings) -> OutputRules:
        """Raises InputError if the model cannot do what they ask."""
        unused: dict[str, Any] = dict.fromkeys(_NOT_IN_RULES)
        key = replace(settings, **unused)
        if known := next((rules for seen, rules in self._recent if seen == key), None):
            return known
        # The caller may go on to change their lists.
        logits = key.logits and Logits(
            **{name: copy(value) for name, value in vars(key.logits).items()}
        )
        key = replace(key, logits=logits, stop_tokens=copy(key.stop_tokens))
        rules = OutputRules(
            self._varied(key.source_lang, key.target_lang, key.prompt), key, self._device
        )
        self._recent.appendleft((key, rules))
        return rules
