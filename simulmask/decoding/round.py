"""One search for drafts, between two questions to the policy. No tensors.

It ranks and stops as transformers' beam search does. Greedy search is the case of one beam.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from simulmask.decoding.branch import Branch
from simulmask.decoding.choice import Choice, Prediction


@dataclass(frozen=True)
class Shape:
    """How wide and how far a search goes."""

    beams: int = 1
    length_penalty: float = 1.0
    look_ahead: int = 0  # chunks searched past those that the policy is shown
    commit: int = 1  # the least number of chunks that it is shown
    hypotheses: int = 0  # how many a result lists
    to_the_end: bool = False  # once the source has ended, all the rest is one search


class Round:
    def __init__(self, root: Branch, shape: Shape, horizon: float) -> None:
        self.running = [root]
        self.finished: list[Branch] = []  # best first
        self.opening: Prediction | None = None  # of its first step
        self._shape = shape
        self.horizon = horizon

    def extend(self, choices: Sequence[Sequence[Choice]]) -> None:
        """Take the candidate tokens of each running branch."""
        beams = self._shape.beams
        candidates = [
            (parent, choice)
            for parent, own in zip(self.running, choices, strict=True)
            for choice in own
        ]
        candidates.sort(key=lambda pair: -(pair[0].score + pair[1].score))
        if candidates and not self.opening:
            self.opening = candidates[0][1].prediction
        self.running = []
        breadth = max(2 * beams, *map(len, choices))
        for rank, (parent, choice) in enumerate(candidates[:breadth]):
            branch = parent.fork() if len(candidates) > 1 else parent
            branch.extend(choice, self.horizon)
            if not branch.is_done(self.horizon):
                self.running.append(branch)
            elif rank < beams:
                self.finished.append(branch)
            if len(self.running) == beams:
                break
        self._keep_the_best()
        is_full = self.running and len(self.finished) == beams
        if is_full and self.merit(self.running[0]) <= self.merit(self.finished[-1]):
            self.running = []

    def merit(self, branch: Branch) -> float:
        return branch.score / branch.choices**self._shape.length_penalty

    def _keep_the_best(self) -> None:
        """Branches that differ only in their look-ahead token count as one."""
        if len(self.finished) > 1:
            distinct: dict[tuple[int, ...], Branch] = {}
            for branch in sorted(self.finished, key=self.merit, reverse=True):
                distinct.setdefault(tuple(branch.target_ids), branch)
            self.finished = list(distinct.values())[: self._shape.beams]
