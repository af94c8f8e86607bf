"""A model and a language pair, settled before any weights load."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from simulmask.attention.positions import STOCK_SCHEME
from simulmask.errors import InputError, require_count
from simulmask.models.capabilities import Capability
from simulmask.models.checkpoint import OVERRIDABLE, TrainingRecord
from simulmask.models.family import Cache, Family, Plan, Request
from simulmask.models.loading import ModelCard
from simulmask.text.prompt import EDITION, PromptText, Wording
from simulmask.text.source import Source
from simulmask.text.vocabulary import Vocabulary
from simulmask.warning import collected_warnings, collecting_warnings, warn

if TYPE_CHECKING:
    from simulmask.training.methods import Method


@dataclass(frozen=True)
class Setup:
    """A model's languages, prompt, cache mode and positions, settled before any weights load.

    Example:
        >>> Setup.resolve(translator.setup.card, target_lang="fr").summary
        'cache=recompute, positions=arrival'
    """

    card: ModelCard
    family: Family
    vocabulary: Vocabulary
    request: Request
    plan: Plan
    warnings: Sequence[str] = ()  # from resolving it

    @classmethod
    @collecting_warnings()
    def resolve(
        cls,
        card: ModelCard,
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        prompt: Wording | None = None,
        cache: str = "auto",
        positions: str | None = None,
        position_offset: int | None = None,
        turns: bool = False,
        fields: Mapping[str, str] | None = None,
    ) -> "Setup":
        """What is left None comes from the model's checkpoint; what contradicts it is refused.

        Args:
            cache: `keep`, `recompute`, or `auto` for what the model was trained for.
            positions, position_offset: the scheme for a kept cache, as in docs/method.md.
            turns: source and target take turns, as in a conversation.
            fields: for the prompt, where a sentence brings none.
        """
        record, admission = card.record, card.admission
        schemes = admission.schemes or (STOCK_SCHEME,)
        asked = {"positions": positions, "position_offset": position_offset}
        if record:
            cache = record.cache if cache == "auto" else cache
            turns = record.source_sees_target
            if record.cache == Cache.KEEP:
                positions = positions or record.positions
                position_offset = position_offset or record.position_offset
            elif "contiguous" in schemes:  # the distances that it was trained on
                positions = positions or "contiguous"

        source, target = card.languages(source_lang, target_lang)
        if cache not in ("auto", *Cache):
            raise InputError(f"cache must be auto, keep or recompute, not {cache!r}")
        if cache == Cache.KEEP and not turns:
            admission.capabilities.require(Capability.KEPT_CACHE)
        if positions not in (None, *schemes):
            raise InputError(
                f"positions for this model are {', '.join(schemes)}; not {positions!r}"
            )
        if position_offset is not None:
            require_count("position_offset", position_offset)
        if turns and (cache != Cache.KEEP or positions not in (None, STOCK_SCHEME)):
            raise InputError("a conversational model keeps its cache, with arrival positions")
        is_stock = cache != Cache.KEEP or turns
        request = Request(
            source=source,
            target=target,
            wording=prompt or Wording(),
            cache=Cache.KEEP if cache == Cache.KEEP else Cache.RECOMPUTE,
            positions=STOCK_SCHEME if is_stock else positions or schemes[0],
            position_offset=position_offset,
            turns=turns,
            edition=record.prompt_edition if record else EDITION,
            is_tuned=bool(record),
            fields={name: str(text) for name, text in (fields or {}).items()},
        )
        if record:
            request = _with_trained_prompt(request, record, card.override)
        setup = cls._planned(card, request)
        if record:
            setup._check_against(record)
        used = {"positions": request.positions, "position_offset": setup._offset}
        for name, value in asked.items():
            if value not in (None, used[name]):
                warn(f"{name}={value} has no effect with {setup.summary}")
        return replace(setup, warnings=(*card.warnings, *collected_warnings()))

    @classmethod
    def _planned(cls, card: ModelCard, request: Request) -> "Setup":
        plan = card.admission.plan(card.config, card.vocabulary, request)
        return cls(card, card.admission.family, card.vocabulary, request, plan)

    @classmethod
    def for_training(cls, card: ModelCard, method: "Method", **asked: Any) -> "Setup":
        """As `resolve`, but a checkpoint that is tuned further only gives defaults."""
        source, target = card.languages(asked.get("source_lang"), asked.get("target_lang"))
        asked |= {"source_lang": source.code, "target_lang": target.code}
        if (record := card.record) and asked.get("prompt") in (None, Wording()):
            asked["prompt"] = record.wording
        if record and record.method == method.name:
            for name in ("positions", "position_offset"):
                asked[name] = asked.get(name) or getattr(record, name)
        if method.turns:
            asked["positions"] = None
        setup = cls.resolve(
            replace(card, record=None), cache=method.cache, turns=method.turns, **asked
        )
        edition = record.prompt_edition if record and asked["prompt"] == record.wording else EDITION
        return cls._planned(setup.card, replace(setup.request, edition=edition, is_tuned=True))

    def prompted(self, edition: int, text: PromptText | None = None) -> "Setup":
        """With the defaults of that edition, or with the very text that a stored run had."""
        return self._planned(self.card, replace(self.request, edition=edition, prompt=text))

    def with_default_fields(self, fields: Mapping[str, str]) -> "Setup":
        own = {name: str(text) for name, text in fields.items()}
        request = replace(self.request, fields={**self.request.fields, **own})
        return self._planned(self.card, request) if own else self

    def with_fields(self, fields: Mapping[str, str]) -> "Setup":
        """For a sentence. It needs each field that the prompt names."""
        if not (names := self.request.wording.field_names):
            return self
        fields = {**self.request.fields, **fields}
        if missing := [name for name in names if name not in fields]:
            raise InputError(
                f"the prompt holds {{{missing[0]}}}, but the sentence has no such field: add a "
                f"column of that name, or +fields.{missing[0]}=..."
            )
        request = replace(self.request, prompt=self.plan.prompt_text, fields=fields)
        return self._planned(self.card, request)

    def varied(
        self, source_lang: str | None, target_lang: str | None, prompt: Wording | None
    ) -> "Setup":
        """For another language pair or prompt, with a cache that works as this one's does."""
        if not (source_lang or target_lang or prompt):
            return self
        request = self.request
        setup = self.resolve(
            self.card,
            source_lang=source_lang or request.source.code,
            target_lang=target_lang or request.target.code,
            prompt=prompt or request.wording,
            cache=request.cache,
            positions=request.positions,
            position_offset=self._offset,
            turns=request.turns,
            fields=request.fields,
        )
        kept = {name: vars(request)[name] for name in ("edition", "is_tuned", "position_offset")}
        return self._planned(self.card, replace(setup.request, **kept))

    def in_languages(self, source: str, target: str) -> "Setup":
        """As `varied`, by codes, and settled only once for each pair."""
        if (source, target) in (("", ""), (self.request.source.code, self.request.target.code)):
            return self
        if (source, target) not in self._by_languages:
            self._by_languages[source, target] = self.varied(source, target, None)
        return self._by_languages[source, target]

    @cached_property
    def _by_languages(self) -> dict[tuple[str, str], "Setup"]:
        return {}

    @property
    def summary(self) -> str:
        tier = ", stock tier" if self.card.admission.obstacle else ""
        return f"cache={self.request.cache}, positions={self.request.positions}{tier}"

    @property
    def _offset(self) -> int | None:
        return getattr(self.plan.positions, "offset", None)

    def record(self, method: str, *, load_in_4bit: bool = False) -> TrainingRecord:
        """What a model trained under this setup has to remember."""
        request, plan = self.request, self.plan
        bare = self._planned(self.card, replace(request, fields={})).plan.prompt
        return TrainingRecord(
            method=method,
            cache=str(request.cache),
            source_lang=request.source.code,
            target_lang=request.target.code,
            wording=request.wording,
            prompt=plan.prompt_text,
            prompt_ids=[*bare.prefix, *bare.separator],
            positions=request.positions,
            position_offset=self._offset,
            source_sees_target=plan.source_sees_target,
            load_in_4bit=load_in_4bit,
            prompt_edition=request.edition,
        )

    def new_source(self, context_tokens: int = 0) -> Source:
        room = self.plan.max_source_tokens - context_tokens
        return Source(self.vocabulary, self.request.source.unit, room)

    def whole_source(self, sentence: str, label: str) -> Source:
        """A source that has all arrived. If it is too long, the error starts with `label`."""
        source = self.new_source()
        source.is_simulated = True
        try:
            source.feed(sentence)
            source.close()
        except InputError as error:
            raise InputError(f"{label} is {error}") from None
        return source

    def _check_against(self, trained: TrainingRecord) -> None:
        asked = self.record(trained.method)
        free = set(self.card.override)
        if (pair := (asked.source_lang, asked.target_lang)) in trained.language_pairs:
            if pair != (trained.source_lang, trained.target_lang):
                free |= {"source_lang", "target_lang"}
        elif trained.language_pairs and not free & {"source_lang", "target_lang"}:
            pairs = ", ".join(map(" to ".join, trained.language_pairs))
            raise InputError(
                f"this checkpoint was trained on {pairs}; "
                "model.override=[source_lang,target_lang] runs it otherwise"
            )
        if asked.cache != trained.cache or "positions" in free:
            free |= {"positions", "position_offset"}
        if asked.prompt != trained.prompt and free & {"prompt", "source_lang", "target_lang"}:
            free |= {"prompt_ids", *["prompt"] * (asked.wording == trained.wording)}
        for name in (*OVERRIDABLE, "prompt_ids"):
            if name not in free and (value := getattr(trained, name)) != getattr(asked, name):
                shown = value.opening if name == "prompt" else value
                what, way = f"{name}={shown!r}", f"model.override=[{name}]"
                if name == "prompt_ids":
                    what, way = "another tokenizer", "model.ignore_checkpoint=true"
                raise InputError(
                    f"this checkpoint was trained with {what}; {way} runs it otherwise"
                )


def _with_trained_prompt(
    request: Request, record: TrainingRecord, override: Collection[str]
) -> Request:
    """As it was rendered, unless an override changes its words."""
    if "prompt" in override:
        request = replace(request, wording=request.wording.or_else(**vars(record.wording)))
    if request.wording not in (Wording(), record.wording):
        return request
    is_same = (request.source.code, request.target.code) == (record.source_lang, record.target_lang)
    return replace(request, wording=record.wording, prompt=record.prompt if is_same else None)
