"""Which streams go into the next step, within the budgets of tokens and of memory. No tensors."""

from collections.abc import Sequence

from simulmask.attention.cache import CacheManager
from simulmask.attention.tape import Tape
from simulmask.decoding.stream import Stream

# Bounds a step's activations when many long streams recompute at once.
MAX_STEP_TOKENS = 4096


class Scheduler:
    """Oldest first. A stream that waits for its source holds up no other."""

    def __init__(self, batch_size: int, cache: CacheManager) -> None:
        self.batch_size = self.limit = batch_size  # the limit is lower while memory is short
        self.cache = cache
        self.streams: list[Stream] = []
        self._active: list[Stream] = []

    @property
    def has_room(self) -> bool:
        return sum(stream.has_work for stream in self.streams) < self.batch_size

    @property
    def tapes(self) -> list[Tape]:
        return [tape for stream in self.streams for tape in stream.tapes]

    def advance(self) -> list[Stream]:
        """Let every stream write and read, and drop finished ones. Returns those that can go on."""
        ready = [stream for stream in self.streams if stream.advance()]
        self.streams = [stream for stream in self.streams if not stream.is_finished]
        return [stream for stream in ready if not stream.is_finished]  # a listener may cancel any

    def schedule(self) -> list[Stream]:
        """The oldest stream always runs. Others wait if they do not fit."""
        self._active = self.advance()[: self.limit]
        self.cache.recount(self.tapes)
        batch: list[Stream] = []
        tokens, free = 0, self.cache.budget - self.cache.held
        for stream in self._active:
            tokens += self._needs(stream)
            if batch and tokens > min(MAX_STEP_TOKENS, free):
                break
            if tokens > free:
                self._make_room_for(stream)
                return [stream]
            batch.append(stream)
        return batch

    def spare_blocks(self, batch: Sequence[Stream]) -> int:
        """What a step on `batch` leaves of both budgets."""
        most = min(MAX_STEP_TOKENS, self.cache.budget - self.cache.held)
        return max(int(most) - sum(map(self._needs, batch)), 0)

    def charge(self, seconds: float) -> None:
        """A step's time also counts for the streams that its budgets kept waiting."""
        for stream in self._active:
            stream.counters.spend(seconds, len(self._active))

    def _needs(self, stream: Stream) -> int:
        return sum(self.cache.needs(tape) for branch in stream.running for tape in branch.tapes)

    def _make_room_for(self, oldest: Stream) -> None:
        """The youngest give up their blocks, and are encoded again when their turn comes."""
        victims = [
            one
            for one in self.streams
            if one is not oldest and any(len(tape.held) for tape in one.tapes)
        ]
        self.cache.recount(self.tapes, spare_prefixes=0)
        while victims and self.cache.held + self._needs(oldest) > self.cache.budget:
            for tape in victims.pop().tapes:
                tape.evict()
            self.cache.recount(self.tapes, spare_prefixes=0)
