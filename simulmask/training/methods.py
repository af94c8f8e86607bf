"""SimulMask, and the kinds of fine-tuning that its paper compares it with."""

from dataclasses import replace
from random import Random
from typing import Any

from simulmask.models.family import Cache
from simulmask.models.loading import ModelCard
from simulmask.models.setup import Setup
from simulmask.text.prompt import EDITION, Wording
from simulmask.training.pairs import Pair
from simulmask.training.schedules import Schedule


class Method:
    """The base of all training methods: a kind of tape, and how much source each chunk sees there.

    Attributes:
        name: recorded in the checkpoint.
        cache: the mode that it trains for.
        turns: whether source and target alternate, as in a conversation.
        marks_end: whether an end marker follows the source, unless `train.end_marker` says.
            None means that it does if the cache is kept.
    """

    name = "custom"
    cache = Cache.KEEP
    turns = False
    marks_end: bool | None = None

    def reads(self, pair: Pair, schedule: Schedule, random: Random) -> list[int]:
        return schedule.reads(pair, random)


class SimulMask(Method):
    """Each token sees only what it will see when streaming with the cache kept."""

    name = "simulmask"
    cache = Cache.KEEP


class Conversational(Method):
    """Source and target alternate in turns, under a plain causal mask."""

    name = "conversational"
    cache = Cache.KEEP
    turns = True


class OfflineTuning(Method):
    """Ordinary fine-tuning on whole sentences."""

    name = "offline"
    cache = Cache.RECOMPUTE

    def reads(self, pair: Pair, schedule: Schedule, random: Random) -> list[int]:
        return pair.offline_reads


class PrefixTuning(Method):
    """Ordinary fine-tuning on a pair cut off at a point of its schedule, drawn anew each epoch."""

    name = "prefix"
    cache = Cache.RECOMPUTE
    marks_end = True

    def reads(self, pair: Pair, schedule: Schedule, random: Random) -> list[int]:
        reads = schedule.reads(pair, random)
        read = random.choice(reads) if reads else 0
        return [read for due in reads if due <= read]


METHODS = {kind.name: kind for kind in (SimulMask, OfflineTuning, PrefixTuning, Conversational)}


def training_setup(card: ModelCard, method: Method, **asked: Any) -> Setup:
    """As `Setup.resolve`, but a checkpoint that is tuned further only gives defaults."""
    source, target = card.languages(asked.get("source_lang"), asked.get("target_lang"))
    asked |= {"source_lang": source.code, "target_lang": target.code}
    if (record := card.record) and asked.get("prompt") in (None, Wording()):
        asked["prompt"] = record.wording
    if record and record.method == method.name:
        for name in ("positions", "position_offset"):
            asked[name] = asked.get(name) or getattr(record, name)
    if method.turns:
        asked["positions"] = None
    untuned = replace(card, record=None)
    setup = Setup.resolve(untuned, cache=method.cache, turns=method.turns, **asked)
    edition = record.prompt_edition if record and asked["prompt"] == record.wording else EDITION
    marks_end = method.cache == Cache.KEEP if method.marks_end is None else method.marks_end
    return setup.amended(edition=edition, is_tuned=True, marks_end=marks_end)
