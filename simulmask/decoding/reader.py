"""A line's words, as the model is to get them: sentence by sentence, and in ordinary case."""

from collections import Counter

from simulmask.models.setup import Setup
from simulmask.text.capitals import Capitals
from simulmask.text.protections import Protection
from simulmask.text.segmenter import End, Item, SentenceFinder


class Reader:
    """Hands each word on as it is. It gets a word only when that counts as read."""

    def __init__(self) -> None:
        self.acts: Counter[str] = Counter()

    def take(self, word: str) -> list[Item]:
        """The words and sentence ends that this word settles."""
        return [word]

    def close(self) -> list[Item]:
        return [End()]


class ProtectingReader(Reader):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._vocabulary = setup.vocabulary
        self._sentences = SentenceFinder(setup.task.source, finds_clauses=True)
        self._capitals = Capitals(self._vocabulary)
        self._last_end: End | None = None

    def take(self, word: str) -> list[Item]:
        return self._recased(self._sentences.take(word))

    def close(self) -> list[Item]:
        return self._recased(self._sentences.close())

    def _recased(self, found: list[Item]) -> list[Item]:
        items: list[Item] = []
        for item in found:
            if isinstance(item, End):
                items += *self._capitals.flush(), item
                self.acts[Protection.CAPITALS] += self._capitals.has_acted
                self._capitals, self._last_end = Capitals(self._vocabulary), item
                continue
            if end := self._last_end:
                self.acts[Protection.CLAUSES if end.is_guessed else Protection.SENTENCES] += 1
            items += self._capitals.take(item)
            self._last_end = None
        return items
