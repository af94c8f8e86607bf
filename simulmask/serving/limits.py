"""What one server takes."""

from dataclasses import dataclass

from simulmask.errors import require_count, require_number


@dataclass
class Limits:
    streams: int = 64  # open talks
    listeners: int = 4  # open microphones
    beams: int = 8  # that a client may ask for
    message_bytes: int = 1 << 18
    queued_words: int = 20_000  # sent by one client, and not yet being translated
    queued_seconds: float = 120.0  # of audio, likewise
    idle_seconds: float = 300.0

    def __post_init__(self) -> None:
        for name in ("streams", "beams", "message_bytes", "queued_words"):
            require_count(f"limits.{name}", getattr(self, name))
        require_count("limits.listeners", self.listeners, least=0)
        for name in ("queued_seconds", "idle_seconds"):
            require_number(f"limits.{name}", getattr(self, name), above=0)
