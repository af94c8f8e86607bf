"""Steps of a shape that was met before, replayed as CUDA graphs without any Python."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from simulmask.attention.packing import Packing, Sizes

Replay = Callable[[Tensor], Tensor]  # a packing's indices -> logits
Recorder = Callable[[Replay, Tensor], Replay]  # a step and example indices -> its replay

MAX_RECORDINGS = 256


class GraphCache:
    """A recording for each size of step. The first step of a size runs as it is."""

    def __init__(self, forward: Callable[[Packing], Tensor], record: Recorder) -> None:
        self._forward = forward
        self._record = record
        self._seen: set[Sizes] = set()
        self._replays: dict[Sizes, Replay] = {}

    def __call__(self, packing: Packing) -> Tensor:
        shape = packing.sizes
        if shape in self._seen and shape not in self._replays:
            if len(self._replays) == MAX_RECORDINGS:
                del self._replays[next(iter(self._replays))]
            self._replays[shape] = self._record(
                lambda indices: self._forward(Packing(shape, indices)), packing.indices
            )
        if shape in self._replays:
            return self._replays[shape](packing.indices)
        self._seen.add(shape)
        return self._forward(packing)

    def forget(self) -> None:
        """A recording holds the cache's address, so it is void once the cache is resized."""
        self._replays.clear()


def check_recordable(step: Replay, example: Tensor) -> Replay:
    """A `Recorder` for any device. It raises where a CUDA graph would, and records nothing."""
    with _HostWatch():
        step(example)
    return step


class _HostWatch(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        reads = bool(
            {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags}
        )
        if name in ("index", "index_put", "index_put_"):  # only a mask has to be counted
            reads = any(one is not None and one.dtype is torch.bool for one in args[1])
        if reads or name == "lift_fresh":
            raise RuntimeError(f"{name} moves a value between the host and the device")
        return func(*args, **kwargs or {})


class CudaGraphs:
    """A `Recorder`. Its graphs share their output buffers, and a memory pool."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._outputs: dict[torch.Size, Tensor] = {}
        self._latest: torch.cuda.CUDAGraph | None = None  # keeps the pool alive

    def __call__(self, step: Replay, example: Tensor) -> Replay:
        indices, graph = example.clone(), torch.cuda.CUDAGraph()
        with torch.cuda.device(indices.device):
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                logits = step(indices)  # libraries set themselves up per stream
            output = self._outputs.setdefault(logits.shape, logits)
            pool = self._latest.pool() if self._latest else None
            # Other threads, such as the server's Whisper, may go on using the device.
            with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
                output.copy_(step(indices))
        self._latest = graph

        def replay(new: Tensor) -> Tensor:
            indices.copy_(new)
            graph.replay()
            return output.clone()

        return replay
