"""The draft that is shown past what is written, and may yet change. No tensors."""

from collections.abc import Sequence

from simulmask.decoding.branch import Branch
from simulmask.text.revisions import Revision, Screen
from simulmask.text.units import Unit


class Tail:
    """One sentence's. It is drafted on a fork, so what is written never depends on it."""

    def __init__(self, mask: int, unit: Unit) -> None:
        self.text = ""
        self.words_read = 0  # when it was last drafted
        self.revisions: list[Revision] = []
        self.last_draft: Sequence[int] = ()  # the whole target, as a guess at the next
        self._mask, self._screen = mask, Screen(unit)

    def take(self, drafted: Branch) -> None:
        """All but the chunks that hold its last `mask` tokens."""
        chunks, hidden = list(drafted.draft), 0
        while chunks and hidden < self._mask:
            hidden += len(chunks.pop().ids)
        self.text, self.last_draft = "".join(one.text for one in chunks), drafted.target_ids

    def give_way(self, written: str) -> None:
        """What follows stays, if that was its start."""
        self.text = self.text[len(written) :] if self.text.startswith(written) else ""

    def record(self, target: str, delay: int, seconds: float) -> None:
        if revision := self._screen.show(target + self.text, delay, round(1000 * seconds, 2)):
            self.revisions.append(revision)
