"""What a back end can give besides drafts, and the refusal of what it cannot."""

from dataclasses import dataclass
from enum import Enum

from simulmask.errors import InputError


class Capability(Enum):
    """Each with what asks for it, and the way to do without."""

    PROBABILITIES = "judging drafts", "choose a policy that only counts, such as wait_k"
    ATTENTION = "a policy that watches attention", "choose another policy"
    STATES = "a policy that watches hidden states", "choose another policy"
    ALL_SCORES = "{}, which works on the score of every token,", "leave it out"
    KEPT_CACHE = "keeping the cache", "use cache=recompute, or method=offline"


@dataclass(frozen=True)
class Capabilities:
    """A back end's one statement of what it gives."""

    given: frozenset[Capability] = frozenset(Capability)
    otherwise: str = "another back end"  # what the rest needs

    def require(self, capability: Capability, asker: str = "") -> None:
        if capability not in self.given:
            job, way_out = capability.value
            raise InputError(f"{job.format(asker)} needs {self.otherwise}: {way_out}")
