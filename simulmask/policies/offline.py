"""Ordinary translation, as the upper end of the lag scale."""

from dataclasses import dataclass

from simulmask.policies.base import Action, Policy, Progress


@dataclass(frozen=True)
class Offline(Policy):
    """The policy that reads the whole sentence before it writes.

    Example:
        >>> translator.translate(["The house is very small."], policy=Offline())[0].delays
        [5, 5, 5, 5, 5]
    """

    reads_whole_lines = True

    def decide(self, progress: Progress) -> Action:
        return Action.READ
