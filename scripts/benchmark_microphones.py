"""Several microphones at their true pace, through `simulmask serve`: does any fall behind?

Each starts at another place in the recording, and passes its words on to /translate as the demo
page does. A word's lag runs from its end in the sound until it comes back; a chunk's from the end
of the last word that was read for it. Other arguments are the server's settings.

    .venv/bin/python scripts/benchmark_microphones.py talk.flac --microphones 1 4 target_lang=fr
"""

import argparse
import asyncio
import json
from collections.abc import AsyncIterator
from time import perf_counter
from typing import Any

import numpy as np
from benchmark_load import served
from websockets.asyncio.client import ClientConnection, connect

from simulmask.media.audio import RATE, audio_blocks

BLOCK = RATE // 10
END = json.dumps({"type": "end"})
Lags = list[tuple[float, float]]  # seconds: a word's end in the sound, and the lag from there


async def replies(link: ClientConnection, kind: str) -> AsyncIterator[dict[str, Any]]:
    async for message in link:
        if (reply := json.loads(message))["type"] == "error":
            raise SystemExit(reply["message"])
        if reply["type"] == kind:
            yield reply


async def microphone(url: str, sound: np.ndarray, offset: float) -> tuple[Lags, Lags]:
    """The lags of its words, and of their translation."""
    words: Lags = []
    chunks: Lags = []
    async with (
        connect(f"{url}listen?rate={RATE}", proxy=None) as listen,
        connect(f"{url}translate", proxy=None) as translate,
    ):
        await anext(replies(listen, "ready"))  # the recogniser has loaded
        started = perf_counter() + offset

        async def play() -> None:
            for start in range(0, len(sound), BLOCK):
                await asyncio.sleep(started + (start + BLOCK) / RATE - perf_counter())
                await listen.send(sound[start : start + BLOCK].tobytes())
            await listen.send(END)

        async def pass_on() -> None:
            end = 0.0
            async for word in replies(listen, "word"):
                pause = max(word["start_ms"] - 1000 * end, 0)
                end = word["end_ms"] / 1000
                words.append((end, perf_counter() - started - end))
                text = {"type": "text", "text": f"{word['text']} ", "pause_ms": pause}
                await translate.send(json.dumps(text))
            await translate.send(END)

        async def read() -> None:
            async for chunk in replies(translate, "chunk"):
                end, _ = words[: chunk["delay"]][-1]
                chunks.append((end, perf_counter() - started - end))

        await asyncio.gather(play(), pass_on(), read())
    return words, chunks


async def together(url: str, sound: np.ndarray, count: int, seconds: float) -> list[Any]:
    """Their steps fall due at different moments, as those of strangers would."""
    starts = (np.roll(sound, -number * len(sound) // count) for number in range(count))
    sounds = (np.resize(own, round(seconds * RATE)) for own in starts)
    return await asyncio.gather(*(microphone(url, own, n / count) for n, own in enumerate(sounds)))


def thirds(lags: Lags, seconds: float) -> str:
    first = [lag for end, lag in lags if end < seconds / 3]
    last = [lag for end, lag in lags if end > 2 * seconds / 3]
    return f"{np.mean(first):.2f} s in the first third, {np.mean(last):.2f} in the last"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("audio")
    parser.add_argument("--microphones", nargs="+", type=int, default=[4])
    parser.add_argument("--seconds", type=float, default=120, help="that each one is heard")
    args, settings = parser.parse_known_args()
    sound = np.concatenate(list(audio_blocks(args.audio, 60)))
    sound = (32767 * sound.clip(-1, 1)).astype("<i2")
    with served(f"limits.listeners={max(args.microphones)}", *settings) as url:
        for count in args.microphones:
            results = asyncio.run(together(url, sound, count, args.seconds))
            for number, (words, chunks) in enumerate(results, start=1):
                heard = f"{len(words)} words lag {thirds(words, args.seconds)}"
                translated = f"their translation {thirds(chunks, args.seconds)}"
                print(f"{number} of {count}: {heard}; {translated}", flush=True)


if __name__ == "__main__":
    main()
