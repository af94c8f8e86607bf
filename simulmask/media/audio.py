"""Recordings, as blocks of mono samples at the rate that recognisers take."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from simulmask.errors import InputError, require_extra
from simulmask.media.live import Inbox
from simulmask.media.sound_track import STANDARD_INPUT, Piece, sound_track
from simulmask.media.sound_track import Samples as Samples
from simulmask.text.timed import Moment

RATE = 16_000
MOST_AT_ONCE = 30.0  # seconds that a recogniser is given to catch up with
_OPPOSED = -0.5  # a correlation


def require_speech_extra() -> None:
    require_extra("speech", "av", "silero_vad")


def check_recording(name: str) -> None:
    require_speech_extra()
    if name != STANDARD_INPUT:
        next(audio_blocks(name, 0.1))


def audio_blocks(name: str, seconds: float, clip: Moment | None = None) -> Iterator[Samples]:
    """A file that breaks off gives all that it has, and then an `InputError`."""
    with sound_track(name) as track:
        pieces = _within(track.pieces(clip.start), clip) if clip else track.pieces()
        rate = 0
        for (rate, _), alike in groupby(pieces, lambda one: (one.rate, one.samples.shape[1])):
            resample = Resampler(rate)
            for block in _blocks(alike, max(round(seconds * rate), 1)):
                yield resample(_mono(np.nan_to_num(block, posinf=0, neginf=0)))
            yield resample(np.zeros(0, np.float32), last=True)
    if track.fault:
        raise track.fault
    if not rate:
        lack = f"ends before {clip.start:g} s" if clip else "holds no sound"
        raise InputError(f"{name} {lack}")


def as_arrived(blocks: Iterable[Samples], seconds: float) -> Iterator[Samples]:
    """Live blocks of that length. Those that came while the caller was busy are joined."""
    inbox = Inbox(blocks, most := int(MOST_AT_ONCE / seconds))
    while not inbox.is_drained:
        waiting: list[Samples] = []
        while len(waiting) < most and (block := inbox.take(wait=not waiting)) is not None:
            waiting.append(block)
        if waiting:
            yield np.concatenate(waiting)
    if inbox.error:
        raise inbox.error


def _within(pieces: Iterable[Piece], clip: Moment) -> Iterator[Piece]:
    for start, rate, samples in pieces:
        first, after = (max(round(time * rate) - round(start * rate), 0) for time in clip)
        if first < len(samples):
            yield Piece(start + first / rate, rate, samples[first:after])
        if after < len(samples):
            return


def _blocks(pieces: Iterable[Piece], frames: int) -> Iterator[Samples]:
    held: list[Samples] = []
    count = 0
    for piece in pieces:
        held.append(piece.samples)
        if (count := count + len(piece.samples)) >= frames:
            *whole, rest = np.split(np.concatenate(held), range(frames, count + 1, frames))
            yield from whole
            held, count = [rest], len(rest)
    if count:
        yield np.concatenate(held)


def _mono(block: Samples) -> Samples:
    """[frames, channels] -> their mean. One that would cancel the others is first turned over."""
    total = block[:, 0].copy()
    for channel in block.T[1:]:
        is_opposed = total @ channel < _OPPOSED * np.linalg.norm(total) * np.linalg.norm(channel)
        total += -channel if is_opposed else channel
    return total / np.float32(block.shape[1])


class Resampler:
    """Takes mono sound at `rate`, block by block, to `RATE`."""

    def __init__(self, rate: int) -> None:
        import av

        self._rate, self._stream = rate, av.AudioResampler(rate=RATE, threads=1)

    def __call__(self, samples: Samples, *, last: bool = False) -> Samples:
        import av

        frames = []
        if len(samples):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "flt", "mono")
            frame.rate = self._rate
            frames += self._stream.resample(frame)
        if last:
            frames += filter(None, self._stream.resample(None))
        return np.concatenate([samples[:0], *(frame.to_ndarray()[0] for frame in frames)])
