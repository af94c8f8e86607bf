"""What the hardware can do, and what a run takes of its memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import perf_counter

import psutil
import torch

from simulmask.models.kernels import exact_kernel
from simulmask.native.linear import Linear


def best_seconds(work: Callable[[], object], device: torch.device, tries: int = 8) -> float:
    times = []
    for _ in range(tries):
        started = perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(perf_counter() - started)
    return min(times)


def name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    has = torch.cpu.get_capabilities()
    extensions = ("avx2", "avx512_f", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_bf16")
    return f"{has.get('cpu_name')} ({', '.join(filter(has.get, extensions))})"


def bandwidth(device: torch.device) -> float:
    """Bytes read per second, by the faster of a sum and, on a CPU, the engine's own product."""
    data = torch.ones(1 << (30 if device.type == "cuda" else 27), device=device)
    seconds = best_seconds(data.sum, device)
    if layer := Linear.of(data.view(-1, 1024), None, torch.float32):
        seconds = min(seconds, best_seconds(lambda: layer(data[:1024]), device))
    return data.nbytes / seconds


def matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations per second, by the faster of torch's stock product and the engine's."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device).bfloat16().to(dtype)
    kernel = exact_kernel(matrix, None)
    products = (lambda: matrix @ matrix.T), (lambda: kernel(matrix))
    return 2 * size**3 / min(best_seconds(product, device) for product in products)


@contextmanager
def watching_memory(device: torch.device, pid: int | None = None) -> Iterator[list[int]]:
    """Fills the list with samples, in bytes: of the process, or of what torch holds on a GPU."""
    samples: list[int] = []
    stop, process = Event(), psutil.Process(pid)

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
