"""The `speech` settings."""

from dataclasses import dataclass

from simulmask.errors import require_number

MAX_STEP = 4.0


@dataclass
class SpeechOptions:
    model: str = "openai/whisper-base"
    step: float = 1.0  # seconds of new audio between two passes
    pause: float = 0.8  # a silence this long commits all that came before it
    window: float = 10.0  # a longer window is trimmed at its last committed timestamp

    def __post_init__(self) -> None:
        require_number("speech.step", self.step, least=0.2, most=MAX_STEP)
        require_number("speech.pause", self.pause, least=0.2)
        require_number("speech.window", self.window, least=0, most=24)
