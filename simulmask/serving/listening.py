"""/listen: sound in, words out. A client passes them on to as many talks as it likes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from simulmask.config.serving import Limits
from simulmask.config.speech import MAX_STEP
from simulmask.errors import InputError
from simulmask.media.audio import Resampler, Samples
from simulmask.serving.connection import Connection
from simulmask.serving.protocol import VERSION, Close, Fatal, Reply, parse
from simulmask.speech.recogniser import Listener, Recogniser, Recording
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText

RATES = range(8000, 192_001)
_SAMPLE = np.dtype("<i2")


class Listening:
    """The recogniser has a thread of its own, so that text goes on. It loads on first use."""

    def __init__(self, make: Callable[[], Recogniser], language: Language, limits: Limits) -> None:
        self._recogniser, self._language, self._limits = cache(make), language, limits
        self._worker = ThreadPoolExecutor(1, "recogniser")
        self._listeners = 0

    async def serve(self, connection: Connection, rate: str) -> None:
        if not (rate.isdecimal() and len(rate) < 7 and int(rate) in RATES):
            await connection.close(Fatal("bad_message", "rate must be from 8000 to 192000"))
        elif self._listeners >= self._limits.listeners:
            busy = f"all {self._limits.listeners} microphones are in use: try again later"
            await connection.close(Fatal("busy", busy, Close.BUSY))
        else:
            self._listeners += 1
            try:
                sound = _Sound(int(rate), self._limits.queued_seconds)
                outbox: asyncio.Queue[Reply | Fatal] = asyncio.Queue()
                await connection.serve(sound.take, outbox, self._transcribe(sound, outbox))
            finally:
                self._listeners -= 1

    async def _transcribe(self, sound: "_Sound", outbox: "asyncio.Queue[Reply | Fatal]") -> None:
        def on_worker(*call: Any) -> "asyncio.Future[Any]":
            return asyncio.get_running_loop().run_in_executor(self._worker, *call)

        def tell(words: list[TimedText]) -> None:
            for text, (start, end) in words:
                times = {"start_ms": round(1000 * start), "end_ms": round(1000 * end)}
                outbox.put_nowait({"type": "word", "text": text.strip(), **times})

        try:
            listener = await on_worker(self._new_listener)
        except InputError as error:
            raise Fatal("failed", str(error), Close.FAILED) from error
        outbox.put_nowait({"type": "ready", "protocol": VERSION})
        while (samples := await sound.next()) is not None:
            tell(await on_worker(listener.feed, samples))
        tell(await on_worker(listener.close))
        outbox.put_nowait({"type": "done"})
        await asyncio.Future()  # the connection ends once that has been sent

    def _new_listener(self) -> Listener:
        self._recogniser().load(self._language)
        return self._recogniser().listener(Recording(self._language))


class _Sound:
    """What has arrived and not been heard."""

    def __init__(self, rate: int, most_seconds: float) -> None:
        self._resample, self._most_seconds = Resampler(rate), most_seconds
        self._bytes_per_second = rate * _SAMPLE.itemsize
        self._data = bytearray()
        self._has_ended = False
        self._changed = asyncio.Event()

    async def take(self, data: str | bytes) -> None:
        if self._has_ended:
            raise InputError("the input has ended: connect again for another")
        if isinstance(data, str):
            if parse(data).type != "end":
                raise InputError("send sound as binary messages, and then end")
            self._has_ended = True
        elif len(self._data) + len(data) > self._most_seconds * self._bytes_per_second:
            raise Fatal("queue_full", f"at most {self._most_seconds:g} seconds of sound may wait")
        else:
            self._data += data
        self._changed.set()

    async def next(self) -> Samples | None:
        """All there is, up to the longest step, so that a slow machine catches up."""
        while len(self._data) < _SAMPLE.itemsize:
            if self._has_ended:
                return None
            self._changed.clear()
            await self._changed.wait()
        size = min(len(self._data), int(MAX_STEP * self._bytes_per_second))
        size -= size % _SAMPLE.itemsize
        samples = (np.frombuffer(bytes(self._data[:size]), _SAMPLE) / 2**15).astype(np.float32)
        del self._data[:size]
        return self._resample(samples)
