"""SimulMask, and the kinds of fine-tuning that its paper compares it with."""

from random import Random

from simulmask.models.family import Cache
from simulmask.training.pairs import Pair
from simulmask.training.schedules import Schedule


class Method:
    """The base of all training methods: a kind of tape, and how much source each chunk sees there.

    Attributes:
        name: recorded in the checkpoint.
        cache: the mode that it trains for.
        turns: whether source and target alternate, as in a conversation.
    """

    name = "custom"
    cache = Cache.KEEP
    turns = False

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
        return [len(pair.words)] * len(pair.chunks)


class PrefixTuning(Method):
    """Ordinary fine-tuning on a pair cut off at a point of its schedule, drawn anew each epoch."""

    name = "prefix"
    cache = Cache.RECOMPUTE

    def reads(self, pair: Pair, schedule: Schedule, random: Random) -> list[int]:
        reads = schedule.reads(pair, random)
        read = random.choice(reads) if reads else 0
        return [read for due in reads if due <= read]


METHODS = {one.name: one for one in (SimulMask, OfflineTuning, PrefixTuning, Conversational)}
