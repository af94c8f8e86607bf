"""Guesses at a branch's next tokens, which one step checks all at once. No tensors.

A guess only saves steps. The search still chooses each token, from the row that it would have had.
"""

from collections.abc import Sequence

from simulmask.decoding.branch import Branch

MOST_GUESSES = 16  # in a step; a few more tokens cost little while it is bound by reading weights
_REMEMBERED = 1 << 16  # starts of words
_LONGEST = 8  # a word of more tokens is not worth remembering


class Guesser:
    """Expects what was rolled back to come again, and a word to end as it last did."""

    def __init__(self) -> None:
        self.budget = MOST_GUESSES
        self._endings: dict[tuple[int, ...], tuple[int, ...]] = {}  # the oldest first

    def guess(self, branch: Branch, most: int) -> Sequence[int]:
        again = branch.rolled_back
        word = again[-1:] or tuple(branch.chunker.open_ids)
        return (*again, *self._endings.get(word, ()))[: min(most, branch.room - 1)]

    def learn(self, branch: Branch) -> None:
        """From the chunk that was drafted last."""
        if branch.draft and len(word := branch.draft[-1].ids) <= _LONGEST:
            for cut in range(1, len(word) + 1):
                self._endings[word[:cut]] = word[cut:]
            while len(self._endings) > _REMEMBERED:
                del self._endings[next(iter(self._endings))]
