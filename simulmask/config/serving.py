"""What one server takes."""

from simulmask.declaring import Config, setting


class Limits(Config, prefix="limits."):
    streams: int = setting(64, "open talks", least=1)
    listeners: int = setting(4, "open microphones", least=0)
    beams: int = setting(8, "the most that a client may ask for", least=1)
    message_bytes: int = setting(1 << 18, "the longest message", least=1)
    queued_words: int = setting(20_000, "a client's backlog of text", least=1)
    queued_seconds: float = setting(120.0, "a client's backlog of sound", above=0)
    idle_seconds: float = setting(300.0, "how long a silent client is kept", above=0)
