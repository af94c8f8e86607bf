"""Time per word at `simulmask serve`, with several clients that type at speaking pace.

Other arguments are the server's settings.

    .venv/bin/python scripts/benchmark_load.py --source talk.en target_lang=de
"""

import argparse
import asyncio
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from time import perf_counter

import numpy as np
from websockets.asyncio.client import connect

from simulmask.corpora.corpus import SAMPLE_FOLDER, read_lines


@contextmanager
def served(*settings: str) -> Iterator[str]:
    """A server of its own on a free port. Gives the start of its WebSocket addresses."""
    command = [sys.executable, "-m", "simulmask", "serve", "port=0", *settings]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (address := server.stdout.readline().partition("http")[2].strip()):
                raise SystemExit("the server did not start")
            yield f"ws{address}"
        finally:
            server.terminate()


async def speak(url: str, words: list[str], gap: float, offset: float) -> list[tuple[float, float]]:
    """Per target word, in seconds on the client's clock: its own time, and its wait.

    The wait counts from sending the last source word that was read for it. Its own time counts
    from then or from the word before, whichever is later.
    """
    sent: list[float] = []
    times, previous = [], 0.0
    async with connect(url, proxy=None) as link:

        async def type_words() -> None:
            started = perf_counter() + offset
            for index, word in enumerate(words):
                await asyncio.sleep(started + index * gap - perf_counter())
                sent.append(perf_counter())
                await link.send(json.dumps({"type": "text", "text": f"{word} "}))
            await link.send(json.dumps({"type": "end"}))

        typing = asyncio.create_task(type_words())
        async for message in link:
            reply, now = json.loads(message), perf_counter()
            if reply["type"] == "error":
                raise SystemExit(reply["message"])
            if reply["type"] == "chunk":
                ready = sent[reply["delay"] - 1]
                times.append((now - max(ready, previous), now - ready))
                previous = now
        await typing
    return times


async def load(url: str, lines: list[str], clients: int, args: argparse.Namespace) -> np.ndarray:
    """Each client starts at a sentence and a moment of its own."""
    gap = 60 / args.rate
    jobs = []
    for client in range(clients):
        own = islice(cycle(lines), client * len(lines) // clients, None)
        words = islice((word for line in own for word in line.split()), int(args.seconds / gap))
        jobs.append(speak(url, list(words), gap, gap * client / clients))
    return np.concatenate(await asyncio.gather(*jobs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", default=SAMPLE_FOLDER / "sample.en")
    parser.add_argument("--clients", nargs="+", type=int, default=[1, 8, 32])
    parser.add_argument("--rate", type=float, default=150, help="source words per minute")
    parser.add_argument("--seconds", type=float, default=60, help="that each client speaks")
    args, settings = parser.parse_known_args()
    lines = read_lines(args.source)
    with served(*settings) as url:
        header = "clients", "words", "p50 ms", "p95 ms", "wait p50", "wait p95"
        print(*(f"{name:>10}" for name in header))
        for clients in args.clients:
            times = asyncio.run(load(f"{url}translate", lines, clients, args))
            figures = np.percentile(1000 * times, [50, 95], axis=0).T.ravel()
            print(*(f"{one:>10.0f}" for one in (clients, len(times), *figures)), flush=True)


if __name__ == "__main__":
    main()
