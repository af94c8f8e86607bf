"""Hold-n."""

from collections.abc import Sequence
from dataclasses import dataclass

from simulmask.errors import require_count
from simulmask.policies.adaptive import Adaptive
from simulmask.policies.base import Draft, Progress


@dataclass
class HoldN(Adaptive):
    """Translate what has been read, and write all but the last n chunks."""

    n: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("n", self.n, least=0)

    def horizon(self, progress: Progress) -> int:
        return self.allowed(progress) + self.n

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        return drafts[0][: max(len(drafts[0]) - self.n, 0)]
