"""/listen: sound in, words out. A client passes them on to as many talks as it likes."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from simulmask.config.serving import Limits
from simulmask.errors import InputError
from simulmask.media.audio import Resampler, Samples
from simulmask.serving.connection import Connection
from simulmask.serving.protocol import VERSION, Close, Fatal, Reply, parse
from simulmask.speech.recogniser import Listener, Recogniser, Recording
from simulmask.text.languages import Language
from simulmask.text.timed import TimedText

RATES = range(8000, 192_001)
_SAMPLE = np.dtype("<i2")
_FAILED = "the recogniser failed"
_log = logging.getLogger(__name__)


class Listening:
    """The recogniser has a thread of its own, so that text goes on. It loads on first use."""

    def __init__(self, make: Callable[[], Recogniser], language: Language, limits: Limits) -> None:
        self._recogniser, self._language, self._limits = cache(make), language, limits
        self._worker = ThreadPoolExecutor(1, "recogniser")
        self._turn = asyncio.Lock()  # sound is taken only once the worker is free for it
        self._connections = 0
        self._microphones: list[_Microphone] = []  # those that are ready

    async def serve(self, connection: Connection, rate: str) -> None:
        if not (rate.isdecimal() and len(rate) < 7 and int(rate) in RATES):
            await connection.close(Fatal("bad_message", "rate must be from 8000 to 192000"))
        elif self._connections >= self._limits.listeners:
            busy = f"all {self._limits.listeners} microphones are in use: try again later"
            await connection.close(Fatal("busy", busy, Close.BUSY))
        else:
            self._connections += 1
            try:
                sound = _Sound(int(rate), self._limits.queued_seconds)
                outbox: asyncio.Queue[Reply | Fatal] = asyncio.Queue()
                await connection.serve(sound.take, outbox, self._transcribe(sound, outbox))
            finally:
                self._connections -= 1

    async def _transcribe(self, sound: "_Sound", outbox: "asyncio.Queue[Reply | Fatal]") -> None:
        try:
            microphone = _Microphone(await self._on_worker(self._new_listener), sound, outbox)
        except InputError as error:
            raise Fatal("failed", str(error), Close.FAILED) from error
        outbox.put_nowait({"type": "ready", "protocol": VERSION})
        self._microphones.append(microphone)
        try:
            while await sound.arrives():
                await asyncio.shield(self._hear(microphone))  # others' words may be in its batch
        finally:
            self._microphones.remove(microphone)
        async with self._turn:
            microphone.tell(await self._on_worker(microphone.listener.close))
        outbox.put_nowait({"type": "done"})
        await asyncio.Future()  # the connection ends once that has been sent

    async def _hear(self, own: "_Microphone") -> None:
        async with self._turn:
            recogniser = self._recogniser()
            batch = [
                microphone
                for microphone in self._microphones
                if microphone.sound.is_waiting and (microphone is own or recogniser.is_batched)
            ]
            blocks = [(microphone.listener, microphone.sound.drain()) for microphone in batch]
            try:
                heard = await self._on_worker(recogniser.feed_all, blocks) if blocks else []
            except Exception:
                for microphone in batch:
                    microphone.outbox.put_nowait(Fatal("failed", _FAILED, Close.FAILED))
                _log.exception(_FAILED)
                return
            for microphone, words in zip(batch, heard, strict=True):
                microphone.tell(words)

    def _on_worker(self, *call: Any) -> "asyncio.Future[Any]":
        return asyncio.get_running_loop().run_in_executor(self._worker, *call)

    def _new_listener(self) -> Listener:
        self._recogniser().load(self._language)
        return self._recogniser().listener(Recording(self._language))


@dataclass(eq=False)
class _Microphone:
    listener: Listener
    sound: "_Sound"
    outbox: "asyncio.Queue[Reply | Fatal]"

    def tell(self, words: list[TimedText]) -> None:
        for text, (start, end) in words:
            times = {"start_ms": round(1000 * start), "end_ms": round(1000 * end)}
            self.outbox.put_nowait({"type": "word", "text": text.strip(), **times})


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

    @property
    def is_waiting(self) -> bool:
        return len(self._data) >= _SAMPLE.itemsize

    async def arrives(self) -> bool:
        """Waits for some. False once there will be no more."""
        while not (self.is_waiting or self._has_ended):
            self._changed.clear()
            await self._changed.wait()
        return self.is_waiting

    def drain(self) -> Samples:
        """All there is, so that a recogniser that is behind catches up."""
        size = len(self._data) - len(self._data) % _SAMPLE.itemsize
        samples = (np.frombuffer(bytes(self._data[:size]), _SAMPLE) / 2**15).astype(np.float32)
        del self._data[:size]
        return self._resample(samples)
