"""The sound of a recording that is still of use, and the places at which it can be cut."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simulmask.media.audio import RATE, Samples
from simulmask.speech.voice import Voice

# In seconds.
LONGEST_WINDOW = 25.0  # a step more still fits Whisper's 30
_LEAD_IN = 0.2  # kept before the first speech
_LEAST_SPEECH = 0.15  # anything shorter is a click
_VALLEY, _HOP = 0.1, 0.02  # the quiet around a cut, and from one place that is tried to the next


class Window:
    """Places count samples from its start, which is `offset` samples into the recording."""

    def __init__(self) -> None:
        self.sound: Samples = np.zeros(0, np.float32)
        self.offset = 0
        self._voice = Voice()

    def __len__(self) -> int:
        return len(self.sound)

    @property
    def seconds(self) -> float:
        return len(self) / RATE

    def add(self, samples: Samples) -> None:
        self.sound = np.concatenate([self.sound, samples])
        self._voice.feed(samples)

    def drop(self, samples: int) -> None:
        self.sound = self.sound[samples:]
        self.offset += samples
        self._voice.forget(self.offset)

    def drop_until_speech(self) -> None:
        self.drop(max(self._voice.onset - self.offset - in_samples(_LEAD_IN), 0))

    def has_speech(self, end: int) -> bool:
        return self._voice.seconds_before(self.offset + end) >= _LEAST_SPEECH

    def first_pause(self, seconds: float, after: int = 0) -> int | None:
        pause = self._voice.first_pause(seconds, self.offset + after)
        return None if pause is None else pause - self.offset

    def quietest(self, start: int, end: int) -> int:
        """A place between two words. The voice detector does not see so short a gap."""
        hop, valley, first = in_samples(_HOP), in_samples(_VALLEY), max(start, 0)
        if len(stretch := self.sound[first:end]) < valley:
            return max(start + end, 0) // 2
        levels = sliding_window_view(stretch, valley)[::hop].std(axis=1)
        return first + hop * int(levels.argmin()) + valley // 2


def in_samples(seconds: float) -> int:
    return round(seconds * RATE)
