"""Target words per second: the engine, one `generate()` per word, CTranslate2 and llama.cpp.

All follow wait-k on the same model and prompt, and write as many tokens as the references have.
Each runs in a process of its own. On a CPU, CTranslate2 takes part if it is installed, and
llama.cpp if --llama-cpp names a built checkout.

    .venv/bin/python scripts/benchmark.py --source test.en --reference test.fr
"""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from itertools import accumulate
from multiprocessing import get_context
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
import transformers
from bench import llama_cpp, machine
from bench.ours import Ours
from bench.peers import CTranslate2, GeneratePerWord
from bench.workload import SHAPES, Pair, Workload
from tqdm import tqdm

from simulmask.models.hardware import has_native_bfloat16
from simulmask.native.norm import rms_norm
from simulmask.text.chunker import split_chunks
from simulmask.text.units import unit_chunks

BASELINE, CTRANSLATE2, LLAMA, ENGINE = "generate", "ctranslate2", "llama.cpp", "engine"
WEIGHT_BYTES = 2  # as published


class Entry(NamedTuple):
    system: str
    streams: int
    dtype: str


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


def measure(args: argparse.Namespace, entry: Entry) -> Measure:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    system, streams, dtype = entry
    workload = replace(Workload.of(args), dtype=dtype)
    pairs = workload.pairs(args.sentences)
    # The slow systems take an even sample of the lengths.
    every = args.every if streams == 1 else args.peer_every if system in (CTRANSLATE2, LLAMA) else 1
    pairs, (device, _), pid = pairs[every // 2 :: every] or pairs, workload.hardware, None
    with ExitStack() as stack:
        if system == BASELINE:
            run = GeneratePerWord(workload, args.k)
        elif system == CTRANSLATE2:
            run = CTranslate2(workload, args.k, streams, args.peer_batch)
        elif system == LLAMA:
            run = llama_cpp.LlamaCpp(workload, args.k, streams, args.llama_cpp, args.gguf)
            stack.callback(run.close)
            pid = run.server.pid
        else:
            weights = args.weights if system == ENGINE else system
            options = {"batch_size": streams, "cuda_graphs": args.cuda_graphs}
            run = Ours(workload, args.k, pairs, weights, **options)
        run(pairs if args.cuda_graphs and isinstance(run, Ours) else pairs[-1:])  # warm-up
        memory = stack.enter_context(machine.watching_memory(device, pid))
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
    systems = [BASELINE, CTRANSLATE2, LLAMA, "stock", ENGINE, "int8"]
    add = parser.add_argument
    add("--systems", nargs="+", choices=systems, default=[BASELINE, CTRANSLATE2, LLAMA, ENGINE],
        help="stock and int8 are the engine with those weights")  # fmt: skip
    add("--llama-cpp", type=Path, metavar="CHECKOUT", help="with build/bin/llama-server in it")
    add(
        "--slots",
        nargs="+",
        type=int,
        default=[4, 16],
        help="llama.cpp's, in place of many streams",
    )
    add("--streams", nargs="+", type=int, default=[1, 64])
    add("--sentences", type=int, default=256)
    add("--every", type=int, default=32, help="single streams take every n-th sentence")
    add("--peer-every", type=int, default=4, help="and batched peers every n-th")
    add("--peer-batch", type=int, default=64, help="CTranslate2's max_batch_size")
    add("--rounds", type=int, default=1, help="the systems take turns; the median run is shown")
    add("--k", type=int, default=3)
    add("--weights", default="auto")
    add("--cuda-graphs", action="store_true")
    return parser.parse_args()


def entries(args: argparse.Namespace, device: torch.device, dtype: torch.dtype) -> list[Entry]:
    """What is to be timed. It says what it leaves out."""
    is_decoder = args.model not in SHAPES and not Workload.of(args).card.config.is_encoder_decoder
    lacking = {
        CTRANSLATE2: not find_spec(CTRANSLATE2) and "pip install ctranslate2",
        LLAMA: not (args.llama_cpp and is_decoder) and "--llama-cpp and a decoder-only --model",
    }
    own, found = str(dtype).removeprefix("torch."), []
    for system in args.systems:
        dtypes, streams = ["float32" if system == "int8" else own], args.streams
        if system in lacking and (need := lacking[system] or (device.type != "cpu" and "a CPU")):
            print(f"{system} is left out: it needs {need}")
            continue
        if system == BASELINE:
            # Where bfloat16 is emulated, it is never the faster.
            both = device.type == "cpu" and has_native_bfloat16(device)
            dtypes, streams = ["bfloat16", "float32"] if both else dtypes, {1} & {*streams}
        if system == LLAMA:
            streams = [*{1} & {*streams}, *args.slots * (max(streams) > 1)]
        found += (Entry(system, count, one) for count in streams for one in dtypes)
    return sorted(found, key=lambda entry: entry.streams > 1)


def show(runs: dict[Entry, list[Measure]], bandwidth: float, rate: float) -> None:
    """Each is compared with the fastest way to run `generate()`, and each peer, like for like."""
    speeds = {entry: sorted(one.speed for one in own) for entry, own in runs.items()}

    def best(system: str, is_batched: bool) -> float:
        alike = (one for one in speeds if (one.system, one.streams > 1) == (system, is_batched))
        return max((median_low(speeds[one]) for one in alike), default=0)

    header = "system", "streams", "dtype", "words", "words/s", "range", "p50 ms", "p95 ms"
    header += "peak MB", "x generate", "x ctransl.", "x llama.cpp", "of limit"
    print(*(f"{name:>11}" for name in header))
    for entry, own in speeds.items():
        got = next(one for one in runs[entry] if one.speed == median_low(own))
        peers = (best(one, entry.streams > 1) for one in (CTRANSLATE2, LLAMA))
        least = max(got.operations / rate, got.weights_read * WEIGHT_BYTES / bandwidth)
        gaps = np.percentile(got.gaps, [50, 95])
        is_rounded = entry.system in (CTRANSLATE2, LLAMA, "int8")
        cells = (
            *(entry.system, entry.streams, "int8" if is_rounded else entry.dtype, got.words),
            *(f"{got.speed:.1f}", f"{own[0]:.1f}-{own[-1]:.1f}"),
            # llama.cpp answers once per request, and the last request holds many words.
            *(f"{1000 * gap:.0f}" * (entry.system != LLAMA) for gap in gaps),
            got.peak_bytes >> 20,
            *(f"{got.speed / one:.1f}" if one else "" for one in (best(BASELINE, False), *peers)),
            f"{least / got.seconds:.0%}" if least and not is_rounded else "",
        )
        print(*(f"{cell:>11}" for cell in cells))


def main() -> None:
    args = arguments()
    device, dtype = Workload.of(args).hardware
    bandwidth, rate = machine.bandwidth(device), machine.matrix_rate(device, dtype)
    kernels = "C" if rms_norm(torch.ones(1, device=device, dtype=dtype), 0) else "torch's"
    print(f"{args.model}, {machine.name(device)}, {torch.get_num_threads()} threads")
    print(f"{kernels} kernels, {bandwidth / 1e9:.1f} GB/s, {rate / 1e9:.0f} GFLOP/s in {dtype}")
    wanted, runs = entries(args, device, dtype), defaultdict[Entry, list[Measure]](list)
    with TemporaryDirectory() as folder:
        args.gguf = Path(folder, "model.gguf")
        if any(entry.system == LLAMA for entry in wanted):
            llama_cpp.convert(args.llama_cpp, args.model, args.gguf)
        for entry in tqdm(wanted * args.rounds, disable=None, leave=False):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                runs[entry].append(process.submit(measure, args, entry).result())
    show(runs, bandwidth, rate)


if __name__ == "__main__":
    main()
