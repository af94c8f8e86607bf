"""Speech in which each word is a tone, and a recogniser that knows the words by their pitch."""

import av
import numpy as np

from simulmask import Listener, Recogniser
from simulmask.media.audio import RATE
from simulmask.text.timed import Moment, TimedText

WORDS = ("Good", "night.", "The", "house", "is", "small.", "Thanks!")
SECONDS = 0.4  # of a word
_LOWEST, _STEP = 400, 200  # Hz
_FRAME = RATE // 20


def beeps(*parts, rate=48_000):
    """Texts, and seconds of silence."""

    def sound(part):
        if not isinstance(part, str):
            return np.zeros(int(part * rate))
        pitches = np.array([_LOWEST + _STEP * WORDS.index(word) for word in part.split()])
        return 0.3 * np.sin(2 * np.pi * np.outer(pitches, np.arange(SECONDS * rate) / rate)).ravel()

    return np.concatenate(list(map(sound, parts)), dtype="float32")


def write_video(path, sound, seconds=None, rate=48_000):
    """A small WebM. Without sound it needs its `seconds`."""
    with av.open(str(path), "w") as file:
        picture = file.add_stream("libvpx", rate=5, width=64, height=36)
        track = None if sound is None else file.add_stream("libopus", rate=rate, layout="mono")
        for _ in range(round(5 * (seconds or len(sound) / rate))):
            frame = av.VideoFrame.from_ndarray(np.full((36, 64, 3), 90, np.uint8))
            file.mux(picture.encode(frame))
        file.mux(picture.encode())
        if track:
            frame = av.AudioFrame.from_ndarray(sound[None], "flt", "mono")
            frame.rate, frame.pts = rate, 0
            file.mux([*track.encode(frame), *track.encode()])


class Beeps(Recogniser):
    def listener(self, recording):
        return _Ear()


class _Ear(Listener):
    """A word counts once it has lasted two frames. A busy machine may part it, so not twice."""

    def __init__(self):
        self._rest, self._frames, self._latest, self._said = np.zeros(0), 0, None, None

    def feed(self, samples):
        sound, heard = np.concatenate([self._rest, samples]), []
        *frames, self._rest = np.split(sound, range(_FRAME, len(sound) + 1, _FRAME))
        for frame in frames:
            pitch = np.abs(np.fft.rfft(frame)).argmax() * RATE / _FRAME
            words = dict(enumerate(WORDS)) if frame.std() > 0.05 else {}
            word = words.get(round((pitch - _LOWEST) / _STEP))
            if word and word == self._latest != self._said:
                start, self._said = (self._frames - 1) * _FRAME / RATE, word
                heard.append(TimedText(f"{word} ", Moment(start, start + SECONDS)))
            self._frames, self._latest = self._frames + 1, word
        return heard

    def close(self):
        return []
