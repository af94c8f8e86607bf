"""A model and a language pair, settled before any weights load."""

from dataclasses import dataclass

from simulmask.errors import InputError, require_count
from simulmask.models.families import family_of
from simulmask.models.family import Cache, Family, Plan, Request
from simulmask.models.loading import ModelCard
from simulmask.text.languages import Language
from simulmask.text.prompt import Wording
from simulmask.text.source import Source
from simulmask.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Setup:
    card: ModelCard
    family: Family
    vocabulary: Vocabulary
    request: Request
    plan: Plan

    @classmethod
    def resolve(
        cls,
        card: ModelCard,
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        prompt: Wording | None = None,
        cache: str = "auto",
        position_offset: int | None = None,
    ) -> "Setup":
        if target_lang is None:
            raise InputError("set target_lang: this model does not name one")
        if cache not in ("auto", *Cache):
            raise InputError(f"cache must be auto, keep or recompute, not {cache!r}")
        if position_offset is not None:
            require_count("the position offset", position_offset)
        request = Request(
            source=Language.from_code(source_lang or "en"),
            target=Language.from_code(target_lang),
            wording=prompt or Wording(),
            cache=Cache.RECOMPUTE if cache == "auto" else Cache(cache),
            position_offset=position_offset,
        )
        family = family_of(card.config)
        vocabulary = Vocabulary(card.tokenizer, card.end_ids)
        return cls(card, family, vocabulary, request, family.plan(card.config, vocabulary, request))

    def new_source(self) -> Source:
        return Source(self.vocabulary, self.request.source.unit, self.plan.max_source_tokens)

    def whole_source(self, sentence: str, label: str) -> Source:
        """A source that has all arrived. If it is too long, the error starts with `label`."""
        source = self.new_source()
        try:
            source.feed(sentence)
            source.close()
        except InputError as error:
            raise InputError(f"{label} is {error}") from None
        return source
