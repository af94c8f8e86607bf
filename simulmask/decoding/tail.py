"""The draft that is shown past what is written, and may yet change. No tensors."""

from collections.abc import Sequence
from math import inf

from simulmask.decoding.branch import Branch
from simulmask.decoding.round import Round, Shape
from simulmask.text.revisions import Revision, Screen
from simulmask.text.units import Unit


class Tail:
    """One sentence's. It is drafted on a fork, so what is written never depends on it."""

    def __init__(self, mask: int, unit: Unit) -> None:
        self.text = ""
        self.words_read = 0  # when it was last drafted
        self.revisions: list[Revision] = []
        self._last_draft: Sequence[int] = ()  # the whole target, as a guess at the next
        self._mask, self._screen = mask, Screen(unit)

    def start(self, fork: Branch, shape: Shape, words_read: int) -> Round:
        """A round that drafts to the sentence's end."""
        fork.expect(self._last_draft)
        self.words_read = words_read
        return Round(fork, shape, inf)

    def take(self, done: Round) -> bool:
        """Keep the draft, less the chunks of its last `mask` tokens. False if there is none."""
        if not done.finished:
            return False
        chunks, hidden = list(done.finished[0].draft), 0
        while chunks and hidden < self._mask:
            hidden += len(chunks.pop().ids)
        self.text = "".join(chunk.text for chunk in chunks)
        self._last_draft = done.finished[0].target_ids
        return True

    def give_way(self, written: str) -> None:
        """What follows stays, if that was its start."""
        self.text = self.text[len(written) :] if self.text.startswith(written) else ""

    def record(self, target: str, delay: int, seconds: float) -> None:
        if revision := self._screen.show(target + self.text, delay, round(1000 * seconds, 2)):
            self.revisions.append(revision)
