"""The `speech` settings."""

from enum import StrEnum

from simulmask.declaring import Config, setting

MAX_STEP = 4.0
WHISPER = "openai/whisper-base"
WEIGHTS = "auto", "int8", "packed", "stock"


class Commit(StrEnum):
    AGREEMENT = "agreement"  # of two passes in a row
    ATTENTION = "attention"  # AlignAtt, on Whisper's cross-attention


class SpeechOptions(Config, prefix="speech."):
    model: str | None = setting(None, "a Whisper; null: Parakeet where it can, else whisper-base")
    weights: str = setting("auto", "Whisper's; auto: int8 on an x86 CPU, else stock", among=WEIGHTS)
    step: float = setting(1.0, "seconds of new sound between passes", least=0.2, most=MAX_STEP)
    pause: float = setting(0.8, "seconds of silence that make all earlier words final", least=0.2)
    window: float = setting(10.0, "seconds that Whisper hears in a pass", least=0, most=24)
    commit: str = setting("agreement", "the rule for final words", among=tuple(map(str, Commit)))
    margin: float = setting(0.5, "seconds to wait under commit=attention", least=0, most=MAX_STEP)
    prompt: str | None = setting(None, "text with the names and terms to expect")
    prompt_file: str | None = setting(None, "such a file, or a folder with NAME.txt per recording")

    @property
    def whisper(self) -> str:
        return self.model or WHISPER

    def differ_beyond(self, *names: str) -> bool:
        """True if any other setting is not at its default."""
        return self != SpeechOptions(**{name: getattr(self, name) for name in names})
