"""One sentence of a talk: its stream, and how much of that has been told."""

from collections.abc import Iterator

from simulmask.decoding.stream import Stream
from simulmask.talks.events import Finished, Read, Written
from simulmask.text.segmenter import End
from simulmask.text.timed import Moment


class Sentence:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.moments: list[Moment] = []
        self.end: tuple[End, Moment] | None = None
        self._words_told = 0
        self._chunks: list[Written] = []

    def add(self, word: str, moment: Moment) -> None:
        """Raises InputError if the model has no room for it."""
        self.stream.source.add([word])
        self.moments.append(moment)

    def close(self, end: End, moment: Moment) -> None:
        self.end = end, moment
        self.stream.source.close()

    def fail(self, error: Exception) -> None:
        self.stream.error = self.stream.error or error
        self.stream.cancel()

    def move_unread_to(self, other: "Sentence") -> None:
        """For a stream that stopped short: the rest becomes a sentence of its own."""
        words, read = self.stream.source.words, self.stream.words_read
        for word, moment in zip(words[read:], self.moments[read:], strict=True):
            other.add(word, moment)
        if self.end:
            other.close(*self.end)
        del words[read:], self.moments[read:]
        self.end = End(), self.moments[-1]

    def news(self, number: int, words_before: int) -> Iterator[Read | Written]:
        stream = self.stream
        for index in range(len(self._chunks), len(stream.chunks)):
            chunk = stream.chunks[index]
            yield from self._reads(number, chunk.delay)
            end, moment = End(), self.moments[chunk.delay - 1]
            if self.end and index >= stream.chunks_before_end:
                end, moment = self.end
            delay = words_before + chunk.delay + end.peeked
            self._chunks.append(
                Written(number, chunk.text, delay, moment.end, stream.chunk_times[index])
            )
            yield self._chunks[-1]
        yield from self._reads(number, stream.words_read)

    def finished(self, number: int) -> Finished:
        result = self.stream.result()
        return Finished(number, self.stream.source.words, self.moments, result, self._chunks)

    def _reads(self, number: int, count: int) -> Iterator[Read]:
        for index in range(self._words_told, count):
            yield Read(number, self.stream.source.words[index], self.stream.taken_back[index])
        self._words_told = count
