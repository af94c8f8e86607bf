"""Which streams go into the next step, within the budgets of tokens and of memory. No tensors."""

from collections.abc import Iterable, Sequence

from simulmask.attention.cache import CacheManager
from simulmask.attention.tape import Tape
from simulmask.decoding.stream import Stream

# Bounds a step's activations when many long streams recompute at once.
MAX_STEP_TOKENS = 4096


class Scheduler:
    """Makes batches for the local back end, oldest first."""

    def __init__(self, cache: CacheManager, kept: Iterable[Tape] = ()) -> None:
        self.cache, self._kept = cache, kept
        self.live: Sequence[Stream] = ()  # all that may hold blocks

    @property
    def tapes(self) -> list[Tape]:
        return [*(tape for stream in self.live for tape in stream.tapes), *self._kept]

    def schedule(self, waiting: Sequence[Stream]) -> list[Stream]:
        """The oldest stream always runs. Others wait if they do not fit."""
        self.cache.recount(self.tapes)
        batch: list[Stream] = []
        tokens, free = 0, self.cache.budget - self.cache.held
        for stream in waiting:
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

    def _needs(self, stream: Stream) -> int:
        return sum(self.cache.needs(tape) for branch in stream.running for tape in branch.tapes)

    def _make_room_for(self, oldest: Stream) -> None:
        """Idle talks and the youngest streams give up their blocks, to be encoded again later."""
        victims = [
            stream.tapes
            for stream in self.live
            if stream is not oldest and any(len(tape.held) for tape in stream.tapes)
        ]
        victims += ([tape] for tape in self._kept)
        self.cache.recount(self.tapes, spare_prefixes=0)
        while victims and self.cache.held + self._needs(oldest) > self.cache.budget:
            for tape in victims.pop():
                tape.evict()
            self.cache.recount(self.tapes, spare_prefixes=0)
