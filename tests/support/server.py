"""The real server on a free loopback port, and a client for it."""

import json
import socket
import time
from contextlib import contextmanager
from threading import Thread
from urllib.request import urlopen

from websockets.sync.client import connect

from simulmask.cli import build, serve
from simulmask.cli.composing import composed, parse
from tests.support.runs import PATIENCE


@contextmanager
def serving(*settings, port=0):
    config = parse("serve", composed("serve", settings))
    server = serve.make(config)
    build.forget_models()
    with socket.create_server(("127.0.0.1", port)) as listener:
        (thread := Thread(target=server.run, args=[[listener]], daemon=True)).start()
        site = Site(listener.getsockname()[1], server)
        try:
            yield site
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


class Site:
    def __init__(self, port, server=None):
        self.port, self.server = port, server
        self.url = f"http://127.0.0.1:{port}/"

    def get(self, path):
        with urlopen(self.url + path, timeout=PATIENCE) as response:
            return json.load(response)

    @contextmanager
    def client(self, path="translate", **options):
        url = f"ws://127.0.0.1:{self.port}/{path}"
        with connect(url, proxy=None, max_queue=None, open_timeout=PATIENCE, **options) as link:
            yield Client(link)

    def cut_connections(self):
        for connection in list(self.server.server_state.connections):
            connection.loop.call_soon_threadsafe(connection.transport.close)

    def wait_until_empty(self):
        deadline = time.monotonic() + PATIENCE
        while self.get("health")["streams"]:
            assert time.monotonic() < deadline
            time.sleep(0.02)


class Client:
    def __init__(self, link):
        self.link = link

    def send(self, kind, **fields):
        self.link.send(json.dumps({"type": kind, **fields}))

    def until(self, *kinds):
        """All replies up to the first of one of these types."""
        replies = []
        while not replies or replies[-1]["type"] not in kinds:
            replies.append(json.loads(self.link.recv(PATIENCE)))
        return replies

    def error(self):
        return self.until("error")[-1]

    def finish(self):
        self.send("end")
        return self.until("done")


def chunks(replies):
    return [(one["text"], one["delay"]) for one in replies if one["type"] == "chunk"]
