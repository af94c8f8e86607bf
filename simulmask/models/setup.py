"""A model and a language pair, settled before any weights load."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from simulmask.attention.positions import STOCK_SCHEME
from simulmask.declaring import check
from simulmask.errors import InputError
from simulmask.media.sound_blocks import NEEDS_SOUND
from simulmask.models.capabilities import Capability
from simulmask.models.family import Cache, History, Task
from simulmask.models.loading import ModelCard
from simulmask.runs.checkpoint import OVERRIDABLE, UNTUNED, TrainingRecord
from simulmask.text.prompt import EDITION, Wording
from simulmask.text.source import Source
from simulmask.warning import collected_warnings, collecting_warnings, warn


class Setup:
    """A model's languages, prompt, cache mode and positions, settled before any weights load.

    Example:
        >>> Setup.resolve(translator.setup.card, target_lang="fr").summary
        'cache=recompute, positions=arrival'
    """

    def __init__(self, card: ModelCard, task: Task) -> None:
        self.card, self.task = card, task
        self.family, self.vocabulary = card.admission.family, card.vocabulary
        self.layout = card.admission.layout(card.config, card.vocabulary, task)
        self.warnings: Sequence[str] = ()  # from resolving it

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
        cache = check("cache", cache, str, among=("auto", *Cache))
        if cache == Cache.KEEP and not turns:
            admission.capabilities.require(Capability.KEPT_CACHE)
        if positions not in (None, *schemes):
            raise InputError(
                f"positions for this model are {', '.join(schemes)}; not {positions!r}"
            )
        position_offset = check("position_offset", position_offset, int | None, least=1)
        if turns and (cache != Cache.KEEP or positions not in (None, STOCK_SCHEME)):
            raise InputError("a conversational model keeps its cache, with arrival positions")
        is_stock = cache != Cache.KEEP or turns
        task = Task(
            source=source,
            target=target,
            wording=prompt or Wording(),
            cache=Cache.KEEP if cache == Cache.KEEP else Cache.RECOMPUTE,
            positions=STOCK_SCHEME if is_stock else positions or schemes[0],
            position_offset=position_offset,
            turns=turns,
            edition=record.prompt_edition if record else EDITION,
            is_tuned=bool(record and record.method != UNTUNED),
            fields=fields or {},
            history=History(record.history) if record else History.TURNS,
            marks_end=bool(record and record.marks_end),
            marks_turns=bool(record and record.marks_turns),
            source_is_assumed=not (source_lang or card.names_its_source),
        )
        if record:
            task = _with_trained_prompt(task, record, card.override)
        setup = cls(card, task)
        if record:
            setup._check_against(record)
        used = {"positions": task.positions, "position_offset": setup._offset}
        for name, value in asked.items():
            if value not in (None, used[name]):
                warn(f"{name}={value} has no effect with {setup.summary}")
        setup.warnings = (*card.warnings, *collected_warnings())
        return setup

    def varied(
        self,
        source_lang: str | None = None,
        target_lang: str | None = None,
        prompt: Wording | None = None,
        *,
        fields: Mapping[str, str] | None = None,
    ) -> "Setup":
        """For a sentence's own settings, checked as by `resolve`. The cache works as here.

        Args:
            fields: if given, these and the defaults must hold each name that the prompt has.
        """
        setup, task = self, self.task
        if source_lang or target_lang or prompt:
            setup = self.resolve(
                self.card,
                source_lang=source_lang or task.source.code,
                target_lang=target_lang or task.target.code,
                prompt=prompt or task.wording,
                cache=task.cache,
                positions=task.positions,
                position_offset=self._offset,
                turns=task.turns,
                fields=task.fields,
            ).amended(
                edition=task.edition,
                is_tuned=task.is_tuned,
                history=task.history,
                marks_end=task.marks_end,
                marks_turns=task.marks_turns,
                position_offset=task.position_offset,
                source_is_assumed=task.source_is_assumed and not source_lang,
            )
        if fields is None or not (names := setup.task.wording.field_names):
            return setup
        fields = {**task.fields, **fields}
        if missing := [name for name in names if name not in fields]:
            raise InputError(
                f"the prompt holds {{{missing[0]}}}, but the sentence has no such field: add a "
                f"column of that name, or +fields.{missing[0]}=..."
            )
        return setup.amended(prompt=setup.layout.prompt_text, fields=fields)

    def amended(self, **changes: Any) -> "Setup":
        """With parts of its `Task` exchanged, unchecked: such as a stored run's `edition`."""
        return Setup(self.card, replace(self.task, **changes))

    @property
    def summary(self) -> str:
        tier = ", stock tier" if self.card.admission.obstacle else ""
        return f"cache={self.task.cache}, positions={self.task.positions}{tier}"

    @property
    def _offset(self) -> int | None:
        return getattr(self.layout.positions, "offset", None)

    def record(self, method: str, *, load_in_4bit: bool = False) -> TrainingRecord:
        """What a model trained under this setup has to remember."""
        task, layout = self.task, self.layout
        bare = self.amended(fields={}).layout.prompt
        return TrainingRecord(
            method=method,
            cache=str(task.cache),
            source_lang=task.source.code,
            target_lang=task.target.code,
            wording=task.wording,
            prompt=layout.prompt_text,
            prompt_ids=[*bare.prefix, *bare.separator],
            positions=task.positions,
            position_offset=self._offset,
            source_sees_target=layout.source_sees_target,
            load_in_4bit=load_in_4bit,
            prompt_edition=task.edition,
            history=str(task.history),
            marks_end=task.marks_end,
            marks_turns=task.marks_turns,
        )

    @property
    def decoder_layers(self) -> int:
        return self.family.decoder_layers(self.card.config)

    def new_source(self, context_tokens: int = 0) -> Source:
        room = self.layout.max_source_tokens - context_tokens
        return Source(self.vocabulary, self.task.source.unit, room)

    def whole_source(self, sentence: str, label: str) -> Source:
        """A source that has all arrived. If it is too long, the error starts with `label`."""
        if self.family.hears:
            raise InputError(NEEDS_SOUND)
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


def _with_trained_prompt(task: Task, record: TrainingRecord, override: Collection[str]) -> Task:
    """As it was rendered, unless an override changes its words."""
    if "prompt" in override:
        task = replace(task, wording=task.wording.or_else(**vars(record.wording)))
    if task.wording not in (Wording(), record.wording):
        return task
    is_same = (task.source.code, task.target.code) == (record.source_lang, record.target_lang)
    return replace(task, wording=record.wording, prompt=record.prompt if is_same else None)
