"""A model and a language pair, settled before any weights load."""

import warnings
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from simulmask.errors import InputError, require_count
from simulmask.models.checkpoint import OVERRIDABLE, TrainingRecord
from simulmask.models.families import family_of
from simulmask.models.family import Cache, Family, Plan, Request
from simulmask.models.loading import ModelCard
from simulmask.text.prompt import Wording
from simulmask.text.source import Source
from simulmask.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from simulmask.training.methods import Method

_STOCK_POSITIONS = "arrival"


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

    @classmethod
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
    ) -> "Setup":
        """What is left None comes from the model's checkpoint; what contradicts it is refused.

        Args:
            cache: `keep`, `recompute`, or `auto` for what the model was trained for.
            positions, position_offset: the scheme for a kept cache, as in docs/method.md.
            turns: source and target take turns, as in a conversation.
        """
        record = card.record
        family = family_of(card.config)
        schemes = family.schemes(card.config)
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
        if positions not in (None, *schemes):
            raise InputError(
                f"positions for this model are {', '.join(schemes)}; not {positions!r}"
            )
        if position_offset is not None:
            require_count("position_offset", position_offset)
        if turns and (cache != Cache.KEEP or positions not in (None, _STOCK_POSITIONS)):
            raise InputError("a conversational model keeps its cache, with arrival positions")
        is_stock = cache != Cache.KEEP or turns
        request = Request(
            source=source,
            target=target,
            wording=prompt or Wording(),
            cache=Cache.KEEP if cache == Cache.KEEP else Cache.RECOMPUTE,
            positions=_STOCK_POSITIONS if is_stock else positions or schemes[0],
            position_offset=position_offset,
            turns=turns,
        )
        if record:
            request = _with_trained_prompt(request, record, card.override)
        vocabulary = card.vocabulary
        setup = cls(
            card, family, vocabulary, request, family.plan(card.config, vocabulary, request)
        )
        if record:
            setup._check_against(record)
        used = {"positions": request.positions, "position_offset": setup._offset}
        for name, value in asked.items():
            if value not in (None, used[name]):
                warnings.warn(f"{name}={value} has no effect with {setup.summary}", stacklevel=1)
        return setup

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
        return cls.resolve(
            replace(card, record=None), cache=method.cache, turns=method.turns, **asked
        )

    def varied(
        self, source_lang: str | None, target_lang: str | None, prompt: Wording | None
    ) -> "Setup":
        """For another language pair or prompt, with a cache that works as this one's does."""
        if not (source_lang or target_lang or prompt):
            return self
        request = self.request
        return self.resolve(
            self.card,
            source_lang=source_lang or request.source.code,
            target_lang=target_lang or request.target.code,
            prompt=prompt or request.wording,
            cache=request.cache,
            positions=request.positions,
            position_offset=self._offset,
            turns=request.turns,
        )

    @property
    def summary(self) -> str:
        return f"cache={self.request.cache}, positions={self.request.positions}"

    @property
    def _offset(self) -> int | None:
        return getattr(self.plan.positions, "offset", None)

    def record(self, method: str, *, load_in_4bit: bool = False) -> TrainingRecord:
        """What a model trained under this setup has to remember."""
        request, plan = self.request, self.plan
        return TrainingRecord(
            method=method,
            cache=str(request.cache),
            source_lang=request.source.code,
            target_lang=request.target.code,
            wording=request.wording,
            prompt=plan.prompt_text,
            prompt_ids=[*plan.prompt.prefix, *plan.prompt.separator],
            positions=request.positions,
            position_offset=self._offset,
            source_sees_target=plan.source_sees_target,
            load_in_4bit=load_in_4bit,
        )

    def new_source(self, context_tokens: int = 0) -> Source:
        room = self.plan.max_source_tokens - context_tokens
        return Source(self.vocabulary, self.request.source.unit, room)

    def whole_source(self, sentence: str, label: str) -> Source:
        """A source that has all arrived. If it is too long, the error starts with `label`."""
        source = self.new_source()
        try:
            source.feed(sentence)
            source.close()
        except InputError as error:
            raise InputError(f"{label} is {error}") from None
        return source

    def _check_against(self, trained: TrainingRecord) -> None:
        asked = self.record(trained.method)
        free = set(self.card.override)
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
        given = {key: value for key, value in asdict(request.wording).items() if value is not None}
        request = replace(request, wording=replace(record.wording, **given))
    if request.wording not in (Wording(), record.wording):
        return request
    is_same = (request.source.code, request.target.code) == (record.source_lang, record.target_lang)
    return replace(request, wording=record.wording, prompt=record.prompt if is_same else None)
