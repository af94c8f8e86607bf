"""What a speech recogniser is told, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from simulmask.media.audio import Samples
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText


@dataclass(frozen=True)
class Recording:
    """The sound that a `Listener` is about to hear.

    Attributes:
        language: the spoken one; its `code` is such as `en`.
        path: of its file. A microphone has none.
        start: the second of that file at which it begins.
    """

    language: Language
    path: str | None = None
    start: float = 0.0


class Listener(ABC):
    """Hears one recording, and gives each word once it is settled, with a space after it."""

    @abstractmethod
    def feed(self, samples: Samples) -> list[TimedText]:
        """Take more sound: mono, float32, 16 kHz. Times count from the first sample."""

    @abstractmethod
    def close(self) -> list[TimedText]:
        """The words that are left when the sound has ended."""

    def follow(self, blocks: Iterable[Samples]) -> Iterator[TimedText]:
        """All the words of some sound, as `Talk.follow` takes them."""
        for block in blocks:
            yield from self.feed(block)
        yield from self.close()


class Recogniser(ABC):
    """The base of all speech recognisers. A subclass makes a `Listener` for each recording."""

    is_batched: ClassVar[bool] = False  # if so, the server gives `feed_all` all its microphones

    def load(self, language: Language) -> None:  # noqa: B027
        """A chance to read weights before any clock runs. It may come twice, or never."""

    @abstractmethod
    def listener(self, recording: Recording) -> Listener:
        """It should be quick: `eval` first makes one for every recording, as a check."""

    def feed_all(self, blocks: Sequence[tuple[Listener, Samples]]) -> list[list[TimedText]]:
        """Give several of its listeners more sound. Returns what each one's `feed` would."""
        return [listener.feed(samples) for listener, samples in blocks]
