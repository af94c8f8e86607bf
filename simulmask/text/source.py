"""The source of one sentence, as it arrives."""

from simulmask.errors import InputError
from simulmask.text.timed import UNTIMED, Moment
from simulmask.text.units import Unit, UnitSplitter
from simulmask.text.vocabulary import Vocabulary

# Far above any model's token limit; refuses a huge line without tokenising it.
MAX_CHARACTERS = 50_000


class Source:
    """Words that have arrived, whether or not the policy has read them yet."""

    def __init__(self, vocabulary: Vocabulary, unit: Unit, max_tokens: int) -> None:
        self.words: list[str] = []
        self.moments: list[Moment] = []  # one per word
        self.is_closed = False
        self.is_simulated = False  # it counts as arriving word by word, though all of it is there
        self.closing = UNTIMED, False  # when, and if it took the next sentence's first word to tell
        self._vocabulary = vocabulary
        self._splitter = UnitSplitter(unit)
        self._max_tokens = max_tokens
        self._tokens = 0
        self._characters = 0

    def feed(self, text: str) -> None:
        """Add text, cut anywhere. Raises InputError once the sentence is too long."""
        if self.is_closed:
            raise InputError("text arrived after the end of the sentence")
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise self._too_long()
        self.add(self._splitter.feed(text))

    def close(self, moment: Moment = UNTIMED, *, peeked: bool = False) -> None:
        """Say that the sentence is complete."""
        self.add(self._splitter.flush())
        self.is_closed, self.closing = True, (moment, peeked)

    def add(self, words: list[str], moment: Moment = UNTIMED) -> None:
        """Add whole units. If they do not fit, it raises and stays as it was."""
        tokens = self._tokens + sum(len(self._vocabulary.encode_word(word)) for word in words)
        if tokens > self._max_tokens:
            raise self._too_long()
        self._tokens = tokens
        self.words += words
        self.moments += [moment] * len(words)

    def move_rest(self, kept: int, other: "Source") -> None:
        """End after the first words. The others become a sentence of their own."""
        for word, moment in zip(self.words[kept:], self.moments[kept:], strict=True):
            other.add([word], moment)
        other.is_closed, other.closing = self.is_closed, self.closing
        del self.words[kept:], self.moments[kept:]
        self.is_closed = True

    def _too_long(self) -> InputError:
        return InputError(
            f"longer than the limit of {self._max_tokens} source tokens; "
            "split it into sentences, or use segment=auto"
        )
