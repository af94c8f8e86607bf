"""Which words of a recogniser's changing hypothesis are final. No model is known here."""

import re
from collections import deque
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

from simulmask.text.timed import Moment, TimedText

LONGEST_MARGIN = 4.0
_DRIFT = 0.3  # seconds by which a word may move between two steps that agree
_FARTHEST_DRIFT = 0.8  # a transducer gives the last words of its sound early
ANCHORS = 4  # committed words by which their end is found in a hypothesis
_LIKENESS = 0.6  # of two spellings of a word
_WAIT_FOR_PUNCTUATION = 0.5  # seconds more, for a word that nothing follows


class Hypothesis(NamedTuple):
    """The latest words of a recording. The first of them may have been committed already."""

    words: list[TimedText]
    heard: float  # seconds of sound so far; infinite once it has ended
    open_words: int | None = None  # if only so many of the last can still change


@dataclass(frozen=True)
class Margin:
    """A word is sure once this many seconds of sound have followed it."""

    seconds: float

    def sure(self, now: Hypothesis, before: list[TimedText]) -> int:
        """How many words are. Neither `now` nor `before`, the last step's, has committed ones."""
        count = sum(word.moment.end <= now.heard - self.seconds for word in now.words)
        if count and count == len(now.words) and (last := now.words[-1]).text[-1].isalnum():
            return count - (last.moment.end > now.heard - self.seconds - _WAIT_FOR_PUNCTUATION)
        return count


class Agreement(Margin):
    """It is sure sooner if the step before had it too, and it is not the last."""

    def sure(self, now: Hypothesis, before: list[TimedText]) -> int:
        count = super().sure(now, before)
        for word in now.words[count:-1]:
            if not any(_is_same(word, other, _DRIFT) for other in before):
                break
            count += 1
        return count


RULES = {"margin": Margin, "agreement": Agreement}


class Committer:
    """Gives each word of one recording once, though later steps may move or respell it."""

    def __init__(self, rule: Margin) -> None:
        self._rule = rule
        self._latest: deque[TimedText] = deque(maxlen=ANCHORS)  # as the model timed them
        self.tentative: list[TimedText] = []
        self._spoken_until = 0.0

    def commit(self, hypothesis: Hypothesis) -> list[TimedText]:
        words = self._uncommitted(hypothesis.words)
        count = self._rule.sure(Hypothesis(words, hypothesis.heard), self.tentative)
        if hypothesis.open_words is not None:
            count = max(count, len(words) - hypothesis.open_words)
        self.tentative = words[count:]
        self._latest += words[:count]
        return list(map(self._in_order, words[:count]))

    def _uncommitted(self, words: list[TimedText]) -> list[TimedText]:
        """Those after the longest match with the last committed ones, or else after their time."""
        if not self._latest:
            return words
        last, matches = self._latest[-1].moment, []
        for place, word in enumerate(words):
            pairs = zip(reversed(self._latest), words[place::-1], strict=False)
            first = next(pairs)
            same = list(takewhile(lambda pair: _is_same(*pair, _FARTHEST_DRIFT), pairs))
            if _is_same(*first, _FARTHEST_DRIFT) or (same and _is_in_digits(*first)):
                matches.append((-len(same), abs(word.moment.start - last.start), place))
        if matches:
            return words[min(matches)[-1] + 1 :]
        return [word for word in words if sum(word.moment) / 2 > last.end]

    def _in_order(self, word: TimedText) -> TimedText:
        start = max(word.moment.start, self._spoken_until)
        self._spoken_until = max(start, word.moment.end)
        return TimedText(word.text, Moment(start, self._spoken_until))


def _is_same(word: TimedText, other: TimedText, drift: float) -> bool:
    """Spelt much the same, at much the same time."""
    if abs(other.moment.start - word.moment.start) > drift:
        return False
    return SequenceMatcher(None, _bare(word), _bare(other)).ratio() >= _LIKENESS


def _is_in_digits(word: TimedText, other: TimedText) -> bool:
    """True if it may be one number, first spelt out and then not, or the reverse."""
    is_near = abs(other.moment.start - word.moment.start) <= _FARTHEST_DRIFT
    return is_near and _bare(word).isdigit() != _bare(other).isdigit()


def _bare(word: TimedText) -> str:
    return re.sub(r"\W", "", word.text).lower()
