"""Where a stretch of audio is quiet. Places are sample indices."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simulmask.media.audio import RATE, Samples

_FRAME = RATE // 50
_SILENT = 10 ** (-60 / 20)  # of full scale
_QUIET = 10 ** (-30 / 20)  # of the loudest frame so far
_VALLEY_FRAMES = 5


class Loudness:
    def __init__(self, samples: Samples) -> None:
        frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
        self._levels = frames.std(axis=1)
        # A later sound must not turn words that have been heard into a pause.
        threshold = np.maximum(_SILENT, _QUIET * np.maximum.accumulate(self._levels))
        self._loud = np.flatnonzero(self._levels > threshold)

    @property
    def seconds_of_sound(self) -> float:
        return len(self._loud) * _FRAME / RATE

    @property
    def first_sound(self) -> int:
        return _FRAME * int(self._loud[0] if len(self._loud) else len(self._levels))

    def first_pause(self, seconds: float) -> int | None:
        """The middle of the first `seconds` of quiet that follow some sound."""
        frames = round(seconds * RATE / _FRAME)
        before = self._loud[np.diff(self._loud, append=len(self._levels)) > frames]
        return _FRAME * (int(before[0]) + 1 + frames // 2) if len(before) else None

    def quietest(self, start: int, end: int) -> int:
        first = max(start // _FRAME, 0)
        levels = self._levels[first : end // _FRAME]
        if len(levels) < _VALLEY_FRAMES:
            return (start + end) // 2
        valley = int(sliding_window_view(levels, _VALLEY_FRAMES).sum(axis=1).argmin())
        return _FRAME * (first + valley) + _FRAME * _VALLEY_FRAMES // 2
