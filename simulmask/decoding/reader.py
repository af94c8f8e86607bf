"""A line's words, as the model is to get them: sentence by sentence, and in ordinary case."""

from collections import Counter, deque
from functools import partial

from simulmask.models.setup import Setup
from simulmask.text.capitals import Capitals
from simulmask.text.protections import Protection
from simulmask.text.segmenter import End, Item, SentenceFinder
from simulmask.text.source import Source
from simulmask.text.timed import UNTIMED


class Reader:
    """A stream's place in its source. It looks at a word only when that counts as read.

    This one hands each word on as it is, and takes the line for one sentence.
    """

    def __init__(self, source: Source, *, reads_all_first: bool) -> None:
        self.words_read = 0
        self.moment, self.has_peeked = UNTIMED, False  # of the latest read; past the line's end
        self.items: deque[Item] = deque()  # settled, and not yet on a tape
        self.acts: Counter[str] = Counter()
        self._source, self._reads_all_first = source, reads_all_first
        self._has_read_all = False

    @property
    def has_item(self) -> bool:
        return bool(self.items) and (self._has_read_all or not self._reads_all_first)

    @property
    def has_word(self) -> bool:
        return self.words_read < len(self._source.words)

    @property
    def can_read(self) -> bool:
        """A word, or the end of a source that had some."""
        is_at_end = self._source.is_closed and not self._has_read_all
        return self.has_word or (is_at_end and self.words_read > 0)

    def read(self) -> str | None:
        """None if it finds the source over."""
        if not self.has_word:
            (self.moment, self.has_peeked), self._has_read_all = self._source.closing, True
            self.items += self._settled(None)
            return None
        word = self._source.words[self.words_read]
        self.moment = self._source.moments[self.words_read]
        self.words_read += 1
        self.items += self._settled(word)
        return word

    def _settled(self, word: str | None) -> list[Item]:
        return [word or End()]


class ProtectingReader(Reader):
    """It finds a line's sentences and clauses, and puts capitals into ordinary case."""

    def __init__(self, source: Source, setup: Setup, *, reads_all_first: bool) -> None:
        super().__init__(source, reads_all_first=reads_all_first)
        self._new_capitals = partial(Capitals, setup.vocabulary, setup.task.source)
        self._sentences = SentenceFinder(setup.task.source, finds_clauses=True)
        self._capitals = self._new_capitals()
        self._last_end: End | None = None  # until a word follows it

    def _settled(self, word: str | None) -> list[Item]:
        items: list[Item] = []
        for item in self._sentences.take(word) if word else self._sentences.close():
            if isinstance(item, End):
                items += *self._capitals.flush(), item
                self.acts[Protection.CAPITALS] += self._capitals.has_acted
                self._capitals, self._last_end = self._new_capitals(), item
                continue
            if end := self._last_end:
                self.acts[Protection.CLAUSES if end.is_guessed else Protection.SENTENCES] += 1
            items += self._capitals.take(item)
            self._last_end = None
        return items
