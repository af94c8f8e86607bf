"""Ordinary translation, as the upper end of the lag scale."""

from dataclasses import dataclass

from simulmask.policies.base import Action, Policy, Progress


@dataclass(frozen=True)
class Offline(Policy):
    """Read the whole sentence before writing."""

    def decide(self, progress: Progress) -> Action:
        return Action.READ
