"""A run's identity: all that decides its result, as a stored run remembers it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from simulmask.runs.older import BlindSpots

_UNSET = "<unset>"
DIGESTS_VERSION = 2
CODE, HANDED_FILE, NUMBERS = "the code of", "the policy's file", "the tensors in its settings"
RECORDINGS = "the recordings"


@dataclass(frozen=True)
class Identity:
    """Two runs with equal identities give the same result, so one may resume the other."""

    settings: Mapping[str, Any]  # by flat `section.key` names
    digests: Mapping[str, str] = field(default_factory=dict)  # of what the settings only name
    # A stored run that lacks a setting was made as with its default.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def to_record(self) -> dict[str, Any]:
        record = {"settings": dict(self.settings), "digests": dict(self.digests)}
        return record | {"digests_version": DIGESTS_VERSION}

    def difference_from(self, record: Mapping[str, Any]) -> str | None:
        """The first one, in words that follow "was made with"."""
        stored, blind_spots = record["settings"], BlindSpots(record)
        for key in {**self.settings, **stored}:
            earlier, now = stored.get(key, _UNSET), self.settings.get(key, _UNSET)
            is_same = now == stored.get(key, self.defaults.get(key, _UNSET))
            if not (is_same or blind_spots.hide_value(f"the {key}", earlier, now)):
                return f"{key}={earlier}, not {now}"
        for name, now in self.digests.items():
            if (
                not blind_spots.hide_digest(name, now)
                and record.get("digests", {}).get(name) != now
            ):
                return f"another version of {name}"
        blind_spots.warn()
        return None
