"""The routes, and running them."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response, WebSocket
from fastapi.staticfiles import StaticFiles

from simulmask import __version__
from simulmask.config.serving import Limits
from simulmask.errors import InputError
from simulmask.serving.about import describe_offer
from simulmask.serving.access import Access
from simulmask.serving.connection import Connection
from simulmask.serving.listening import Listening
from simulmask.serving.protocol import Close, Fatal
from simulmask.serving.subtitling import MESSAGES_PER_REQUEST, subtitle_file
from simulmask.serving.translating import Translating

PAGE = Path(__file__).parent / "page"
_PAGE_POLICY = "default-src 'self'; media-src blob:; frame-ancestors 'none'"
_SHUTDOWN_SECONDS = 10


def create_app(
    translating: Translating, listening: Listening | None, access: Access, model_name: str
) -> FastAPI:
    hub, limits = translating.hub, translating.limits
    offer = describe_offer(translating)  # now, while no other thread uses the translator

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        app.state.engine = engine = asyncio.create_task(hub.run())
        yield
        engine.cancel()
        with suppress(asyncio.CancelledError):
            await engine

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    async def admit(socket: WebSocket) -> Connection | None:
        """A browser is not told why a handshake failed, so the refusal comes as a message."""
        await socket.accept()
        connection = Connection(socket, limits)
        if refusal := access.refusal(socket.headers, socket.query_params):
            await connection.close(Fatal("refused", refusal))
            return None
        return connection

    @app.websocket("/translate")
    async def translate(socket: WebSocket) -> None:
        if connection := await admit(socket):
            await translating.serve(connection)

    @app.websocket("/listen")
    async def listen(socket: WebSocket, rate: str = "16000") -> None:
        if not (connection := await admit(socket)):
            return
        if listening:
            await listening.serve(connection, rate)
        else:
            await connection.close(Fatal("failed", "this server takes no speech", Close.FAILED))

    @app.get("/health")
    async def health(response: Response) -> dict[str, Any]:
        is_well = not app.state.engine.done() and await hub.is_healthy()
        response.status_code = 200 if is_well else 503
        return {
            "status": "ok" if is_well else "failing",
            "streams": hub.streams,
            "version": __version__,
        }

    async def require_access(request: Request) -> None:
        if refusal := access.refusal(request.headers, request.query_params):
            raise HTTPException(403, refusal)

    @app.get("/about", dependencies=[Depends(require_access)])
    async def about() -> dict[str, Any]:
        return {"model": model_name, "speech": bool(listening), **offer}

    @app.post("/subtitles", dependencies=[Depends(require_access)])
    async def subtitles(request: Request) -> Response:
        body = await _body(request, MESSAGES_PER_REQUEST * limits.message_bytes)
        try:
            file = await asyncio.to_thread(subtitle_file, body)
        except InputError as bad:
            raise HTTPException(400, str(bad)) from None
        return Response(file.text, media_type=file.media_type)

    @app.middleware("http")
    async def confine(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Any:
        response = await respond(request)
        response.headers["Content-Security-Policy"] = _PAGE_POLICY
        response.headers["Cache-Control"] = "no-cache"  # or an upgrade mixes old and new scripts
        return response

    app.mount("/", StaticFiles(directory=PAGE, html=True))
    return app


async def _body(request: Request, most_bytes: int) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most_bytes:
            raise HTTPException(413, f"a request may have {most_bytes} bytes")
    return bytes(body)


def make_server(app: FastAPI, limits: Limits) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_level="warning",  # the access log would hold tokens
        ws_max_size=4 * limits.message_bytes,  # up to here, a client is told what was wrong
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def run_until_stopped(server: uvicorn.Server, listener: socket.socket) -> None:
    def stop(*_: object) -> None:
        """uvicorn raises the signal again once it has shut down, and here that ends well."""
        server.should_exit = True

    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, stop)
    server.run([listener])
