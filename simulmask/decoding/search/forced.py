"""A search that writes given targets, for checks and benchmarks."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from simulmask.decoding.branch import Branch
from simulmask.decoding.search.base import OnePath
from simulmask.text.units import clean


class Forced(OnePath):
    """The search that writes `targets`: for each source sentence its ids, the end token too.

    It goes with `protect=False`, under which a line is one sentence and no chunk is refused.
    """

    def __init__(self, targets: Mapping[str, Sequence[int]]) -> None:
        self._targets = {clean(source): ids for source, ids in targets.items()}

    def choose(self, scores: Tensor, branches: Sequence[Branch]) -> list[int]:
        return [
            self._targets["".join(branch.source.words).lstrip()][len(branch.target_ids)]
            for branch in branches
        ]
