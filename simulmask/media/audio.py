"""Recordings, as blocks of mono samples at the rate that Whisper takes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulmask.errors import InputError, require_extra
from simulmask.text.timed import Moment

Samples = NDArray[np.float32]
RATE = 16_000
STANDARD_INPUT = "-"
_OPPOSED = -0.5  # a correlation


def check_recording(name: str) -> None:
    require_extra("speech", "soundfile", "soxr")
    if name != STANDARD_INPUT:
        with _opened(name) as file:
            if not len(file.read(1)):
                raise InputError(f"{name} holds no sound")


def audio_blocks(name: str, seconds: float, clip: Moment | None = None) -> Iterator[Samples]:
    with _opened(name) as file:
        resample, rate = Resampler(file.samplerate), file.samplerate
        frames, left = max(round(seconds * rate), 1), sys.maxsize
        if clip:
            if (first := round(clip.start * rate)) >= file.frames:
                raise InputError(f"{name} ends before {clip.start:g} s")
            file.seek(first)
            left = round(clip.end * rate) - first
        while left and len(block := file.read(min(frames, left), "float32", always_2d=True)):
            left -= len(block)
            yield resample(_mono(np.nan_to_num(block, posinf=0, neginf=0)))
        yield resample(np.zeros(0, np.float32), last=True)


def _mono(block: Samples) -> Samples:
    """[frames, channels] -> their mean. One that would cancel the others is first turned over."""
    total = block[:, 0].copy()
    for channel in block.T[1:]:
        is_opposed = total @ channel < _OPPOSED * np.linalg.norm(total) * np.linalg.norm(channel)
        total += -channel if is_opposed else channel
    return total / np.float32(block.shape[1])


class Resampler:
    def __init__(self, rate: int) -> None:
        import soxr

        self._stream = soxr.ResampleStream(rate, RATE, num_channels=1)

    def __call__(self, samples: Samples, *, last: bool = False) -> Samples:
        return self._stream.resample_chunk(samples, last=last)


@contextmanager
def _opened(name: str) -> Iterator[Any]:
    import soundfile

    class OnePass(soundfile.SoundFile):
        def seekable(self) -> bool:
            return False  # or it seeks after each block, which garbles MP3

    is_piped = name == STANDARD_INPUT
    try:
        with (
            open(sys.stdin.fileno() if is_piped else name, "rb", closefd=not is_piped) as raw,
            OnePass(raw.fileno(), closefd=False) as file,
        ):
            yield file
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"cannot read {name} as WAV, FLAC, MP3 or Ogg: {cause}") from error
