"""Speech made by espeak-ng."""

import shutil
import subprocess
from functools import cache
from io import BytesIO

import numpy as np
import pytest
import soundfile

TINY = "openai/whisper-tiny"
RATE = 22050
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
