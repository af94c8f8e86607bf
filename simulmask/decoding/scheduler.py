"""Which streams go into the next step, and in which cache slots."""

from collections import Counter
from collections.abc import Iterable
from itertools import count

from simulmask.attention.tape import NO_SLOT, Tape
from simulmask.decoding.stream import Stream

# Bounds a step's activations when many long streams recompute at once.
MAX_STEP_TOKENS = 4096


class Scheduler:
    """Oldest first. A stream that waits for its source keeps its slot but holds up no other."""

    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        self.streams: list[Stream] = []
        self._active: list[Stream] = []

    def add(self, stream: Stream) -> None:
        self.streams.append(stream)

    @property
    def has_room(self) -> bool:
        return len(self.advance()) < self.batch_size

    def schedule(self) -> list[Stream]:
        batch: list[Stream] = []
        tokens = 0
        self._active = self.advance()[: self.batch_size]
        for stream in self._active:
            tokens += sum(tape.backlog for branch in stream.running for tape in branch.tapes)
            if batch and tokens > MAX_STEP_TOKENS:
                break
            batch.append(stream)
        return batch

    def charge(self, seconds: float) -> None:
        """A step's time also counts for the streams that its token budget kept waiting."""
        for stream in self._active:
            stream.spend(seconds, len(self._active))

    def place(self, tapes: Iterable[Tape]) -> tuple[list[int], list[int]]:
        """Give each tape a slot of its own. Returns the slots to copy from, and those to copy to.

        A fork moves out only when it is about to write, so the last of its kin stays in place.
        """
        holders = Counter(tape.slot for stream in self.streams for tape in stream.tapes)
        free = (slot for slot in count() if slot not in holders)
        sources, targets = [], []
        for tape in tapes:
            if tape.slot == NO_SLOT:
                tape.slot = next(free)
            elif holders[tape.slot] > 1:
                holders[tape.slot] -= 1
                sources.append(tape.slot)
                tape.slot = next(free)
                targets.append(tape.slot)
        return sources, targets

    def advance(self) -> list[Stream]:
        """Let every stream write and read, and drop finished ones. Returns those that can go on."""
        ready = [stream for stream in self.streams if stream.advance()]
        self.streams = [stream for stream in self.streams if not stream.is_finished]
        return ready
