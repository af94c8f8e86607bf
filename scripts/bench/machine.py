"""What the hardware can do, and what a run takes of its memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import perf_counter

import psutil
import torch

from simulmask.models.kernels import exact_kernel


def best_seconds(work: Callable[[], object], device: torch.device, tries: int = 8) -> float:
    times = []
    for _ in range(tries):
        started = perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(perf_counter() - started)
    return min(times)


def bandwidth(device: torch.device) -> float:
    """Bytes read per second."""
    data = torch.ones(1 << (30 if device.type == "cuda" else 27), device=device)
    return data.nbytes / best_seconds(data.sum, device)


def matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations per second, by the faster of torch's stock product and the engine's."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device).bfloat16().to(dtype)
    kernel = exact_kernel(matrix, None)
    products = (lambda: matrix @ matrix.T), (lambda: kernel(matrix))
    return 2 * size**3 / min(best_seconds(product, device) for product in products)


@contextmanager
def watching_memory(device: torch.device) -> Iterator[list[int]]:
    """Fills the list with samples, in bytes: of the process, or of what torch holds on a GPU."""
    samples: list[int] = []
    stop, process = Event(), psutil.Process()

    def watch() -> None:
        while True:
            if device.type == "cuda":
                samples.append(torch.cuda.memory_reserved(device))
            else:
                samples.append(process.memory_info().rss)
            if stop.wait(0.1):
                return

    (thread := Thread(target=watch)).start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()
