"""One WebSocket: receiving and sending side by side, within the limits."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from time import monotonic
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from simulmask.config.serving import Limits
from simulmask.errors import InputError
from simulmask.serving.protocol import Close, Fatal, Reply, error

# Replies that may wait for a client that does not read, per word that it may queue.
_REPLIES_PER_WORD = 4
_GOODBYE_SECONDS = 5


class Connection:
    def __init__(self, socket: WebSocket, limits: Limits) -> None:
        self._socket, self._limits = socket, limits
        self._last_active = monotonic()

    async def serve(
        self,
        take: Callable[[str | bytes], Awaitable[None]],
        outbox: "asyncio.Queue[Reply | Fatal]",
        *more: Coroutine[Any, Any, None],
    ) -> None:
        """Until `done` has been sent, the client has gone, or something raises `Fatal`."""
        jobs = self._receive(take, outbox), self._send(outbox), self._watch(), *more
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        failures = [failure for task in ended if (failure := task.exception())]
        if not failures:
            await self.close()
        elif isinstance(failures[0], Fatal):
            await self.close(failures[0])
        elif not isinstance(failures[0], WebSocketDisconnect):
            raise failures[0]

    async def close(self, fatal: Fatal | None = None) -> None:
        # Starlette raises RuntimeError for a socket that has been closed already.
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                if fatal:
                    await self._socket.send_json(fatal.reply)
                await self._socket.close(fatal.close if fatal else Close.DONE)

    async def _receive(
        self, take: Callable[[str | bytes], Awaitable[None]], outbox: "asyncio.Queue[Reply | Fatal]"
    ) -> None:
        limits = self._limits
        while (frame := await self._socket.receive())["type"] == "websocket.receive":
            self._last_active = monotonic()
            text = frame.get("text")
            data: str | bytes = frame["bytes"] if text is None else text
            if len(data if text is None else text.encode()) > limits.message_bytes:
                message = f"a message may have {limits.message_bytes} bytes: send it in parts"
                raise Fatal("too_big", message, Close.TOO_BIG)
            if outbox.qsize() > _REPLIES_PER_WORD * limits.queued_words:
                raise Fatal("slow", "too many replies are unread")
            try:
                await take(data)
            except InputError as bad:
                outbox.put_nowait(error("bad_message", str(bad)))
            await asyncio.sleep(0)  # a flood must not keep the loop to itself
        raise WebSocketDisconnect

    async def _send(self, outbox: "asyncio.Queue[Reply | Fatal]") -> None:
        while not isinstance(reply := await outbox.get(), Fatal):
            await self._socket.send_json(reply)
            self._last_active = monotonic()
            if reply["type"] == "done":
                return
        raise reply

    async def _watch(self) -> None:
        seconds = self._limits.idle_seconds
        while (left := self._last_active + seconds - monotonic()) > 0:
            await asyncio.sleep(left)
        raise Fatal("idle", f"nothing was sent for {seconds:g} seconds")
