"""Keeps sound without a voice from a model, which might find words in it."""

from bisect import bisect_right
from collections import deque

import numpy as np

from simulmask.media.audio import RATE, Samples
from simulmask.speech.voice import FRAME, Voice
from simulmask.text.timed import Moment, TimedText

_SECONDS = FRAME / RATE  # of the detector's frames, in which these count:
_SHORTEST = 8  # with a voice; fewer are a click or a note
_LEAD = 10  # that pass before a voice
_PAUSE = 50  # that pass after one
_LATE = 3  # by which the detector follows the sound
_REMEMBERED = 2000  # more than a step can ask about


class Gate:
    """Lets all of one recording through. Times count in the sound that it has let through."""

    def admit(self, samples: Samples, *, is_last: bool = False) -> Samples:
        return samples

    def has_voice(self, second: float) -> bool:
        return True

    def placed(self, word: TimedText) -> TimedText:
        """The word at its time in the recording."""
        return word


class VoiceGate(Gate):
    """Cuts out what comes before the first voice, and the rest of each long pause."""

    def __init__(self) -> None:
        self._voice = Voice()
        self._rest: Samples = np.zeros(0, np.float32)  # less than a frame
        self._waiting: deque[tuple[Samples, bool]] = deque(maxlen=_LEAD + _SHORTEST)
        self._voiced: deque[bool] = deque(maxlen=_REMEMBERED)  # of the frames that passed
        self._judged = self._passed = self._open_for = 0
        self._cuts: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED // _PAUSE)  # passed, dropped

    def admit(self, samples: Samples, *, is_last: bool = False) -> Samples:
        sound = np.concatenate([self._rest, samples])
        whole, self._rest = np.split(sound, [len(sound) // FRAME * FRAME])
        passing = [part for frame in whole.reshape(-1, FRAME) for part in self._passing(frame)]
        return np.concatenate([*passing, self._rest if is_last and self._open_for else sound[:0]])

    def _passing(self, frame: Samples) -> tuple[Samples, ...]:
        self._waiting.append((frame, is_voice := self._judge(frame)))
        frames, voiced = zip(*self._waiting, strict=True)
        if not self._open_for:
            if sum(voiced) < _SHORTEST:
                return ()
            self._cuts.append((self._passed, self._judged - self._passed - len(frames)))
        self._open_for = _PAUSE if is_voice else self._open_for - 1
        self._passed += len(frames)
        self._voiced += voiced
        self._waiting.clear()
        return frames

    def _judge(self, frame: Samples) -> bool:
        self._voice.feed(frame)
        self._voice.forget(self._judged * FRAME)
        self._judged += 1
        return self._voice.onset < self._judged * FRAME

    def has_voice(self, second: float) -> bool:
        return self._voiced[min(int(second / _SECONDS) + _LATE - self._passed, -1)]

    def placed(self, word: TimedText) -> TimedText:
        # A model may time a word before its voice, but hardly a second after it.
        frame = word.moment.start / _SECONDS + _LEAD
        _, dropped = self._cuts[bisect_right(self._cuts, frame, key=lambda cut: cut[0]) - 1]
        return TimedText(word.text, Moment(*(time + dropped * _SECONDS for time in word.moment)))
