"""/translate: text in, chunks out."""

from dataclasses import dataclass

from simulmask.config.serving import Limits
from simulmask.errors import InputError
from simulmask.serving.connection import Connection
from simulmask.serving.hub import Hub
from simulmask.serving.protocol import VERSION, Close, Fatal, Offer, Start, parse
from simulmask.text.segmenter import Auto, Lines, Segmenter


@dataclass(frozen=True)
class Translating:
    hub: Hub
    limits: Limits
    segmenter: Segmenter
    offer: Offer

    async def serve(self, connection: Connection) -> None:
        hub, limits = self.hub, self.limits
        if hub.streams >= limits.streams:
            busy = f"all {limits.streams} streams are in use: try again later"
            await connection.close(Fatal("busy", busy, Close.BUSY))
            return
        client = hub.join(self.segmenter)
        last_type = None

        async def take(data: str | bytes) -> None:
            nonlocal last_type
            message = parse(data)
            if last_type == "end":
                raise InputError("the input has ended: connect again for another")
            if isinstance(message, Start):
                if last_type:
                    raise InputError("start must be the first message")
                segmenter, settings = self._segmenter(message.segment), self.offer.settings(message)
                await hub.on_worker(client.start, segmenter, settings)
            elif not client.has_room(message, limits.queued_words):
                full = f"at most {limits.queued_words} words may wait: send more as they are read"
                raise Fatal("queue_full", full)
            else:
                hub.post(client, message)
            last_type = message.type

        try:
            client.outbox.put_nowait({"type": "ready", "protocol": VERSION})
            await connection.serve(take, client.outbox)
        finally:
            hub.leave(client)

    def _segmenter(self, name: str | None) -> Segmenter:
        kind = {"lines": Lines, "auto": Auto, None: Segmenter}[name]
        own = self.segmenter
        return own if isinstance(own, kind) else kind(context=own.context)
