"""Speech made by espeak-ng."""

import shutil
import subprocess
from functools import cache
from io import BytesIO

import numpy as np
import pytest
import soundfile

from simulmask import Recording
from simulmask.config.speech import SpeechOptions
from simulmask.speech.streaming_whisper import StreamingWhisper
from simulmask.text.languages import Language

TINY = "openai/whisper-tiny"
RATE = 22050
ENGLISH = Recording(Language.from_code("en"))
needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")


@cache
def spoken(text, voice="en-us"):
    command = ["espeak-ng", "-v", voice, "-s", "150", "--stdout", text]
    sound, rate = soundfile.read(BytesIO(subprocess.check_output(command)), dtype="float32")
    assert rate == RATE
    return sound


def recording(*parts):
    """Texts, and seconds of silence."""
    sounds = (spoken(one) if isinstance(one, str) else np.zeros(int(one * RATE)) for one in parts)
    return np.concatenate(list(sounds), dtype="float32")


@cache
def _tiny():
    recogniser = StreamingWhisper.of(SpeechOptions(model=TINY))
    recogniser.listener(ENGLISH)
    return {name: getattr(recogniser, name) for name in ("config", "tokens", "_card")}


def listener_with(ear, **options):
    """Streaming Whisper, with a function of a pass in the model's place."""
    recogniser = StreamingWhisper.of(SpeechOptions(model=TINY, **options))
    vars(recogniser).update(_tiny(), network=lambda passes: list(map(ear, passes)))
    return recogniser.listener(ENGLISH)
