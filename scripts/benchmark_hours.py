"""Memory, lag and cost over hours of speech: a recording, played over and over as `eval` plays it.

Other arguments are settings of `translate`. A chunk's lag runs from the end of the last word that
was read for it until it is written, with computing time and any backlog.

    .venv/bin/python scripts/benchmark_hours.py talk.flac --hours 2 target_lang=fr
"""

import argparse
from itertools import chain, count, islice

import numpy as np
import psutil
from benchmark_speech import Cascade, Stopwatch, print_row

from simulmask import Recording, Talk
from simulmask.evaluation.hearing import Hearing
from simulmask.evaluation.recordings import Playback
from simulmask.media.audio import audio_blocks

COLUMNS = "minutes", "resident MB", "lag, ms", "real-time factor", "CPU s per s", "joined so far"


def take_lags(playback: Playback) -> list[float]:
    """Of the finished sentences. What `eval` would keep of them for its log is dropped."""
    chunks = [chunk for sentence in playback.sentences for chunk in sentence.chunks]
    pairs = zip(chunks, playback.times, strict=False)
    lags = [clock - 1000 * chunk.heard for chunk, (_, clock) in pairs]
    del playback.times[: len(chunks)], playback.sentences[:], playback.words[:]
    playback.revisions.clear()
    return lags


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("audio")
    parser.add_argument("--hours", type=float, default=2)
    parser.add_argument("--every", type=float, default=10, help="minutes of sound for each row")
    args, settings = parser.parse_known_args()
    translator, recogniser, segmenter, step = Cascade.load(settings)
    listener = recogniser.listener(Recording(translator.setup.task.source))
    hearing = Hearing(listener, Talk(translator, segmenter, at_once=1))
    playback = Playback(hearing, step, catches_up=True)
    blocks = filter(len, chain.from_iterable(audio_blocks(args.audio, step) for _ in count()))
    print_row(*COLUMNS)
    for _ in range(max(round(60 * args.hours / args.every), 1)):
        stopwatch, before = Stopwatch(), playback.heard
        playback.go_on(islice(blocks, round(60 * args.every / step)))
        cost, lag = stopwatch.cost(playback.heard - before), np.mean(take_lags(playback))
        memory = psutil.Process().memory_info().rss / 1e6
        minutes = f"{playback.heard / 60_000:.1f}"
        print_row(minutes, f"{memory:,.0f}", f"{lag:,.0f}", *cost, playback.joined_steps)


if __name__ == "__main__":
    main()
