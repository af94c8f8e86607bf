"""Where a voice is heard, by Silero's detector. Places count samples from a recording's first."""

from functools import cached_property
from importlib.metadata import distribution
from typing import Any

import numpy as np
import torch

from simulmask.media.audio import RATE, Samples

FRAME = 512  # samples that the detector judges at a time
_BEGINS, _GOES_ON = 0.5, 0.35  # Silero's own thresholds


class Voice:
    """Follows one recording, and judges each sample once, as it is fed."""

    def __init__(self) -> None:
        self._judged = 0
        self._waiting: Samples = np.zeros(0, np.float32)
        self._spoken: list[range] = []

    def feed(self, samples: Samples) -> None:
        sound = np.concatenate([self._waiting, samples], dtype=np.float32)
        whole, self._waiting = np.split(sound, [len(sound) // FRAME * FRAME])
        for frame in whole.reshape(-1, FRAME):
            start, self._judged = self._judged, self._judged + FRAME
            goes_on = bool(self._spoken) and self._spoken[-1].stop == start
            if self._chance(frame) >= (_GOES_ON if goes_on else _BEGINS):
                start = self._spoken.pop().start if goes_on else start
                self._spoken.append(range(start, self._judged))

    def forget(self, before: int) -> None:
        """The questions below are about what has not been forgotten."""
        kept = (one for one in self._spoken if one.stop > before)
        self._spoken = [range(max(one.start, before), one.stop) for one in kept]

    @property
    def onset(self) -> int:
        """Where speech begins; without any, the earliest place at which it still may."""
        return self._spoken[0].start if self._spoken else self._judged

    def seconds_before(self, end: int) -> float:
        """Of speech."""
        return sum(len(range(one.start, min(one.stop, end))) for one in self._spoken) / RATE

    def first_pause(self, seconds: float, after: int = 0) -> int | None:
        """The middle of the first `seconds` without a voice that follow some speech."""
        length = round(seconds * RATE)
        resumed = [*(one.start for one in self._spoken[1:]), self._judged]
        pairs = zip(self._spoken, resumed, strict=False)
        middles = (one.stop + length // 2 for one, at in pairs if at - one.stop >= length)
        return next((middle for middle in middles if middle >= after), None)

    @torch.no_grad()
    def _chance(self, frame: Samples) -> float:
        return float(self._detector(torch.from_numpy(frame), RATE))

    @cached_property
    def _detector(self) -> Any:
        """It keeps a state, so none is shared. Importing its package would leave torch 1 thread."""
        file = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.jit")
        return torch.jit.load(str(file), map_location="cpu").eval()
