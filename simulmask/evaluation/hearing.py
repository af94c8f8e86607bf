"""Sound, through a recogniser and a talk, to captions."""

from collections.abc import Iterator

from simulmask.decoding.results import Event
from simulmask.media.audio import Samples
from simulmask.speech.recogniser import Listener
from simulmask.talks.captions import Captions
from simulmask.talks.talk import Talk


class Hearing:
    """One recording, translated block by block, both for `eval` and for simulstream."""

    def __init__(self, listener: Listener, talk: Talk) -> None:
        self.captions = Captions(talk.setup.task.target.unit)
        self.words: list[str] = []  # those that the latest block settled
        self._listener, self._talk = listener, talk

    def hear(self, block: Samples | None) -> Iterator[Event]:
        """All that follows from more sound. None ends the recording."""
        settled = self._listener.close() if block is None else self._listener.feed(block)
        self.words = [word.text for word in settled]
        for word in settled:
            self._talk.feed(*word)
        if block is None:
            self._talk.end_sentence()
        for event in self._talk.catch_up():
            self.captions.take(event)
            yield event
