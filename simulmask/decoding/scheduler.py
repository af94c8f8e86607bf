"""Which streams go into the next step, and in which cache slots."""

from itertools import count

from simulmask.decoding.stream import Stream

# Bounds a step's activations when many long streams recompute at once.
MAX_STEP_TOKENS = 4096


class Scheduler:
    """Oldest first. A stream that waits for its source keeps its slot but holds up no other."""

    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        self.streams: list[Stream] = []
        self._slots: dict[Stream, int] = {}

    def add(self, stream: Stream) -> None:
        self.streams.append(stream)

    @property
    def has_room(self) -> bool:
        return len(self.advance()) < self.batch_size

    def schedule(self) -> list[tuple[int, Stream]]:
        """The (slot, stream) pairs of the next step."""
        ready = self.advance()
        taken = set(self._slots.values())
        free = (slot for slot in count() if slot not in taken)
        batch: list[tuple[int, Stream]] = []
        tokens = 0
        for stream in ready[: self.batch_size]:
            tokens += stream.tape.backlog
            if batch and tokens > MAX_STEP_TOKENS:
                break
            if stream not in self._slots:
                self._slots[stream] = next(free)
            batch.append((self._slots[stream], stream))
        return batch

    def advance(self) -> list[Stream]:
        """Let every stream read, and free finished ones' slots. Returns those that can write."""
        ready = [stream for stream in self.streams if stream.advance()]
        self.streams = [stream for stream in self.streams if not stream.is_finished]
        self._slots = {stream: s for stream, s in self._slots.items() if not stream.is_finished}
        return ready
