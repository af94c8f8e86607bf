"""The `speech` settings."""

from dataclasses import dataclass
from enum import StrEnum

from simulmask.errors import InputError, require_number

MAX_STEP = 4.0


class Commit(StrEnum):
    AGREEMENT = "agreement"  # of two passes in a row
    ATTENTION = "attention"  # AlignAtt, on Whisper's cross-attention


@dataclass
class SpeechOptions:
    model: str = "openai/whisper-base"
    step: float = 1.0  # seconds of new audio between two passes
    pause: float = 0.8  # a silence this long commits all that came before it
    window: float = 10.0  # a longer window is trimmed at its last committed timestamp
    commit: str = Commit.AGREEMENT.value  # agreement | attention
    margin: float = 0.5  # under attention, a word that looks at the last so many seconds waits
    prompt: str | None = None  # text with the names and terms to expect
    prompt_file: str | None = None  # more of it; or a folder with NAME.txt for each recording

    def __post_init__(self) -> None:
        require_number("speech.step", self.step, least=0.2, most=MAX_STEP)
        require_number("speech.pause", self.pause, least=0.2)
        require_number("speech.window", self.window, least=0, most=24)
        require_number("speech.margin", self.margin, least=0, most=MAX_STEP)
        self.commit = self.commit.lower()
        if self.commit not in list(Commit):
            raise InputError(f"speech.commit must be {' or '.join(Commit)}, not {self.commit!r}")
