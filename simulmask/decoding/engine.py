"""The one decoding loop."""

from time import perf_counter

from simulmask.decoding.backend import Backend
from simulmask.decoding.guesses import Guesser
from simulmask.decoding.stream import Stream


class Engine:
    """Lets streams and a back end take turns. What happens comes out as the streams' events."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.streams: list[Stream] = []  # oldest first

    @property
    def has_room(self) -> bool:
        """A stream that waits for its source takes none."""
        return sum(stream.has_work for stream in self.streams) < self.backend.batch_size

    @property
    def guesser(self) -> Guesser | None:
        """The back end's. A `budget` of 0 turns guessing off."""
        return self.backend.guesser

    def step(self) -> bool:
        """False if no stream had work for the back end."""
        if waiting := self._advance():
            started = perf_counter()
            served = self.backend.draft(waiting, self.streams)
            Stream.weigh_together(waiting)
            seconds = perf_counter() - started
            for stream in served:
                stream.counters.spend(seconds, len(served))
        else:
            self.backend.prepare(self.streams)
        if not (waiting and self._advance()):
            self.backend.rest(self.streams)
        return bool(waiting)

    def _advance(self) -> list[Stream]:
        """Let every stream write and read, and drop finished ones. Returns those with a round."""
        waiting = [stream for stream in self.streams if stream.advance()]
        self.streams = [stream for stream in self.streams if not stream.is_finished]
        return [stream for stream in waiting if not stream.is_finished]  # a listener may cancel any
