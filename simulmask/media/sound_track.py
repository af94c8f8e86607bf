"""The sound in a file or a stream of any format, as FFmpeg decodes it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulmask.errors import InputError
from simulmask.warning import warn

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

Samples = NDArray[np.float32]
STANDARD_INPUT = "-"

# Formats, by FFmpeg's names.
_SEEK_EXACTLY = {"wav", "flac", "aiff", "mov", "mp3"}
_STATE_THEIR_LENGTH = {"flac", "aiff", "mov", "matroska"}  # of others it may be an estimate
_TRUE_WAV_SIZES = range(100, 0x7FF0_0000)  # a writer that cannot go back puts nothing, or the most

# In seconds.
_RUN_UP = 1.0  # a decoder needs the packets before the one that is wanted
_SLACK = 0.25  # between what timestamps say and what is decoded
_LONGEST_GAP = 3600.0  # a larger jump is a clock that was set anew


class Piece(NamedTuple):
    start: float  # in seconds
    rate: int
    samples: Samples  # [frames, channels]

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.rate


class SoundTrack:
    """Once its `pieces` have run out, `fault` says if that was before their proper end."""

    def __init__(self, name: str, container: "InputContainer", head: bytes) -> None:
        if not container.streams.audio:
            raise InputError(f"{name} has no sound track")
        self.fault: InputError | None = None
        self._name, self._container = name, container
        self._stream = container.streams.audio[0]
        self._format = container.format.name.split(",")[0]
        self._origin = (container.start_time or 0) / 1e6
        self._is_sized_wav = (
            head.startswith(b"RIFF") and int.from_bytes(head[4:8], "little") in _TRUE_WAV_SIZES
        )

    def pieces(self, start: float = 0.0) -> Iterator[Piece]:
        """From `start` or before. Gaps become silence, so that times stay those of the picture."""
        goal = min(start, (self._container.duration or 0) / 1e6) - _RUN_UP
        if seeks := goal > 0 and self._format in _SEEK_EXACTLY:
            self._container.seek(round(1e6 * (self._origin + goal)))
        now = 0.0
        for frame in _as_floats(self._frames()):
            rate, channels = frame.rate, frame.layout.nb_channels
            stamp = now if frame.time is None else frame.time - self._origin
            if seeks:
                now, seeks = round(stamp * rate) / rate, False
            while _SLACK < stamp - now < _LONGEST_GAP:
                gap = stamp - now
                frames = round(rate * (gap if gap < 2 else 1))
                yield (piece := Piece(now, rate, np.zeros((frames, channels), np.float32)))
                now = piece.end
            samples = np.asarray(frame.to_ndarray(), np.float32).reshape(-1, channels)
            yield (piece := Piece(now, rate, samples))
            now = piece.end

    def _frames(self) -> Iterator["AudioFrame"]:
        import av

        reached, is_cut, damaged = 0.0, False, []
        try:
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    end = (packet.pts + (packet.duration or 0)) * packet.time_base
                    reached, is_cut = max(reached, float(end)), packet.is_corrupt
                if packet.stream is self._stream:
                    try:
                        yield from self._stream.decode(packet)
                    except av.InvalidDataError:
                        damaged.append(reached)
        except av.PatchWelcomeError:
            self._broke_off(reached, "its format changes there")
            return
        except av.FFmpegError as error:
            self._broke_off(reached, error.strerror)
            return
        if (is_cut and self._is_sized_wav) or reached < self._stated_seconds - _SLACK:
            self._broke_off(reached, "the file breaks off there")
        elif damaged and self._format != "mp3":  # there, the tags of joined files do not decode
            warn(f"{self._name} is damaged at {damaged[0]:.1f} s, so some sound is left out")

    @property
    def _stated_seconds(self) -> float:
        if self._format not in _STATE_THEIR_LENGTH:
            return 0
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        return (self._container.duration or 0) / 1e6

    def _broke_off(self, seconds: float, cause: str | None) -> None:
        self.fault = InputError(f"cannot read {self._name} past {seconds:.1f} s: {cause}")


def _as_floats(frames: Iterator["AudioFrame"]) -> Iterator["AudioFrame"]:
    """Files that were joined may differ in all of these."""
    import av

    for _, alike in groupby(frames, lambda one: (one.rate, one.layout.name, one.format.name)):
        converter = av.AudioResampler("flt", threads=1)
        for frame in alike:
            yield from converter.resample(frame)


@contextmanager
def sound_track(name: str) -> Iterator[SoundTrack]:
    import av

    is_standard = name == STANDARD_INPUT
    try:
        with open(
            sys.stdin.fileno() if is_standard else name, "rb", closefd=not is_standard
        ) as raw:
            if raw.seekable():
                raw.seek(0)  # redirected input may have been looked at before
            head = raw.peek()
            # FFmpeg gets these bytes alone: no name to take for a URL, and no way to what a
            # playlist names. `read1` does not wait for a live stream to fill a buffer.
            source: Any = SimpleNamespace(
                read=raw.read1, seek=raw.seek, tell=raw.tell, seekable=raw.seekable
            )
            options = {"protocol_whitelist": "none"}
            with av.open(source, "r", container_options=options, metadata_errors="ignore") as file:
                yield SoundTrack(name, file, head)
    except av.FFmpegError as error:
        raise InputError(f"cannot read {name} as sound or video: {error.strerror}") from error
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
