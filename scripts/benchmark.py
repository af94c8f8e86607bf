"""Target words per second: the engine, one `generate()` per word, and CTranslate2.

All follow wait-k on the same model and prompt, and write as many tokens as the references have.
Each runs in a process of its own. CTranslate2 takes part on a CPU, if it is installed.

    .venv/bin/python scripts/benchmark.py --source test.en --reference test.fr
"""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from itertools import accumulate
from multiprocessing import get_context
from statistics import median_low
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
import transformers
from bench import machine
from bench.ours import Ours
from bench.peers import CTranslate2, GeneratePerWord
from bench.workload import Pair, Workload
from tqdm import tqdm

from simulmask.native.norm import rms_norm
from simulmask.text.chunker import split_chunks
from simulmask.text.units import unit_chunks

BASELINE, PEER, ENGINE = "generate", "ctranslate2", "engine"
WEIGHT_BYTES = 2  # as published


class Measure(NamedTuple):
    words: int
    seconds: float
    gaps: list[float]  # between one word of a sentence and the next
    peak_bytes: int
    operations: int
    weights_read: int

    @property
    def speed(self) -> float:
        return self.words / self.seconds


def measure(args: argparse.Namespace, system: str, streams: int) -> Measure:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    workload = Workload.of(args)
    pairs = workload.pairs(args.sentences)
    # The slow systems take an even sample of the lengths.
    every = args.every if streams == 1 else args.peer_every if system == PEER else 1
    pairs = pairs[every // 2 :: every] or pairs
    if system == BASELINE:
        run = GeneratePerWord(workload, args.k)
    elif system == PEER:
        run = CTranslate2(workload, args.k, streams, args.peer_batch)
    else:
        weights = args.weights if system == ENGINE else system
        run = Ours(
            workload, args.k, pairs, weights, batch_size=streams, cuda_graphs=args.cuda_graphs
        )
    device, _ = workload.hardware
    run(pairs if args.cuda_graphs and isinstance(run, Ours) else pairs[-1:])  # warm-up
    with machine.watching_memory(device) as memory:
        started = perf_counter()
        times = run(pairs)
        seconds = perf_counter() - started
    if isinstance(run, Ours):
        work = run.operations, run.weights_read
    else:
        times, work = [word_times(workload, *two) for two in zip(pairs, times, strict=True)], (0, 0)
    gaps = [gap for sentence in times for gap in np.diff(sentence, prepend=0)]
    return Measure(len(gaps), seconds, gaps, max(memory), *work)


def word_times(workload: Workload, pair: Pair, token_times: list[float]) -> list[float]:
    chunks = split_chunks(pair.target, workload.criteria)
    ends = list(accumulate(len(chunk.ids) for chunk in chunks))
    words = unit_chunks([chunk.text for chunk in chunks], workload.criteria.unit)
    return [token_times[ends[last] - 1] for _, last in words]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    Workload.add_arguments(parser)
    systems = [BASELINE, PEER, "stock", ENGINE, "int8"]
    add = parser.add_argument
    add("--systems", nargs="+", choices=systems, default=[BASELINE, PEER, ENGINE],
        help="stock and int8 are the engine with those weights")  # fmt: skip
    add("--streams", nargs="+", type=int, default=[1, 64])
    add("--sentences", type=int, default=256)
    add("--every", type=int, default=32, help="single streams take every n-th sentence")
    add("--peer-every", type=int, default=4, help="and batched CTranslate2 every n-th")
    add("--peer-batch", type=int, default=64, help="CTranslate2's max_batch_size")
    add("--rounds", type=int, default=1, help="the systems take turns; the median run is shown")
    add("--k", type=int, default=3)
    add("--weights", default="auto")
    add("--cuda-graphs", action="store_true")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    device, dtype = Workload.of(args).hardware
    bandwidth, rate = machine.bandwidth(device), machine.matrix_rate(device, dtype)
    kernels = "C" if rms_norm(torch.ones(1, device=device, dtype=dtype), 0) else "torch's"
    print(f"{args.model}, {dtype}, {device}, {torch.get_num_threads()} threads, {kernels} kernels")
    print(f"bandwidth {bandwidth / 1e9:.1f} GB/s, matrix rate {rate / 1e9:.0f} GFLOP/s")
    if PEER in args.systems and (device.type != "cpu" or not find_spec(PEER)):
        print("CTranslate2 is left out: it needs a CPU run and pip install ctranslate2")
        args.systems.remove(PEER)
    rows = [(system, streams) for streams in args.streams for system in args.systems]
    runs: dict[tuple[str, int], list[Measure]] = defaultdict(list)
    for system, streams in tqdm(rows * args.rounds, disable=None, leave=False):
        if system != BASELINE or streams == 1:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                runs[system, streams].append(
                    process.submit(measure, args, system, streams).result()
                )

    header = "system", "streams", "words", "words/s", "range", "p50 ms", "p95 ms", "peak MB"
    print(*(f"{name:>11}" for name in (*header, "x generate", "x peer", "of limit")))
    speeds = {row: sorted(one.speed for one in own) for row, own in runs.items()}
    for (system, streams), own in speeds.items():
        got = next(one for one in runs[system, streams] if one.speed == median_low(own))
        others = speeds.get((BASELINE, 1)), speeds.get((PEER, streams))
        least = max(got.operations / rate, got.weights_read * WEIGHT_BYTES / bandwidth)
        cells = (
            *(system, streams, got.words, f"{got.speed:.1f}", f"{own[0]:.1f}-{own[-1]:.1f}"),
            *(f"{1000 * gap:.0f}" for gap in np.percentile(got.gaps, [50, 95])),
            got.peak_bytes >> 20,
            *(f"{got.speed / median_low(other):.1f}" if other else "" for other in others),
            f"{least / got.seconds:.0%}" if least and system != "int8" else "",
        )
        print(*(f"{cell:>11}" for cell in cells))


if __name__ == "__main__":
    main()
