"""Steps replayed as CUDA graphs, without any Python."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from simulmask.attention.packing import Packing, Sizes, Span
from simulmask.attention.padding import Demand, cost
from simulmask.errors import InputError

if TYPE_CHECKING:
    from simulmask.models.loading import ModelCard

Replay = Callable[[Tensor], Tensor]  # a packing's indices -> logits
Recorder = Callable[[Replay, Tensor], Replay]  # a step and example indices -> its replay

MAX_RECORDINGS = 64
_HEADROOM = 1.5  # steps that outgrow the recordings tend to go on growing
_RECORDING_COST = 8192  # in tokens, as `cost` counts: a guess at two passes in Python and a capture
_SETTLING_STEPS = 32  # after a recording, in which none is made just to save padding


class GraphCache:
    """Recordings of a few sizes. A step is padded to the cheapest that it fits.

    Smaller sizes are recorded only once the steps that lacked them have wasted as much work as a
    recording takes. Recordings are retired all together: in torch, destroying one graph frees the
    cuBLAS workspace that the others of its stream still use.
    """

    def __init__(
        self, forward: Callable[[Packing], Tensor], record: Recorder, device: torch.device
    ) -> None:
        self._forward, self._record, self._device = forward, record, device
        self._replays: dict[Sizes, Replay] = {}
        self._wasted: dict[Sizes, float] = defaultdict(float)
        self._steps_since_recording = 0
        self._is_warm = False

    def __call__(self, spans: Sequence[Span], wanted: Sequence[tuple[int, int]]) -> Tensor:
        """-> the logits of the `wanted` tokens"""
        if not self._is_warm:  # the cache's tensors are made in the first step
            logits = self._forward(Packing.of(spans, self._device, wanted))
            self._is_warm = True
            return logits
        sizes = self._sizes_for(Demand(spans, len(wanted)))
        indices = Packing.of(spans, self._device, wanted, sizes).indices
        if sizes not in self._replays:
            self._add(sizes, indices)
        self._steps_since_recording += 1
        return self._replays[sizes](indices)[: len(wanted)]

    def forget(self) -> None:
        """A recording holds the cache's address, so it is void once the cache is resized."""
        self._replays.clear()
        self._wasted.clear()

    def _sizes_for(self, demand: Demand) -> Sizes:
        cheapest = next(filter(demand.fits, sorted(self._replays, key=cost)), None)
        if cheapest is None:
            return demand.sizes(_HEADROOM)
        own = demand.sizes()
        self._wasted[own] += max(cost(cheapest) - cost(own), 0)
        is_settled = self._steps_since_recording > _SETTLING_STEPS
        return own if is_settled and self._wasted[own] > _RECORDING_COST else cheapest

    def _add(self, sizes: Sizes, example: Tensor) -> None:
        self._steps_since_recording = 0
        if len(self._replays) == MAX_RECORDINGS:
            self.forget()
        try:
            self._replays[sizes] = self._record(
                lambda indices: self._forward(Packing(sizes, indices)), example
            )
        except BaseException:  # the graph that failed is destroyed too
            self.forget()
            raise


def check_graphs(
    card: "ModelCard", device: torch.device, *, is_8bit: bool, devices: int = 1
) -> None:
    """Refuses `cuda_graphs` for a model that cannot be recorded."""
    if not card.admission.replays:
        raise InputError(f"cuda_graphs cannot record this {card.config.model_type} model")
    if is_8bit:
        raise InputError("cuda_graphs cannot record 8bit weights, which wait for the GPU")
    if devices > 1:
        raise InputError("cuda_graphs cannot record a model that lies on several devices")
    if device.type != "cuda":
        raise InputError("cuda_graphs needs a CUDA device")


def check_recordable(step: Replay, example: Tensor) -> Replay:
    """A `Recorder` for any device. It raises where a CUDA graph would, and records nothing."""
    with _HostWatch():
        step(example)
    return step


def crosses_to_host(operator: Any, arguments: Any) -> bool:
    """True if on a GPU it would take a value from the host, or wait to give it one."""
    name = operator.overloadpacket.__name__
    if name in ("index", "index_put", "index_put_"):  # only a mask has to be counted
        return any(index is not None and index.dtype is torch.bool for index in arguments[1])
    reading = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return name in ("lift_fresh", "is_nonzero") or bool(reading & {*operator.tags})


class _HostWatch(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if crosses_to_host(func, args):
            raise RuntimeError(f"{func} moves a value between the host and the device")
        return func(*args, **kwargs or {})


class CudaGraphs:
    """A `Recorder`. Its graphs share a memory pool, and a buffer for each size of output."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._outputs: dict[torch.Size, Tensor] = {}
        self._graphs: WeakSet[torch.cuda.CUDAGraph] = WeakSet()  # none may outlive its replay

    def __call__(self, step: Replay, example: Tensor) -> Replay:
        indices, graph = example.clone(), torch.cuda.CUDAGraph()
        with torch.cuda.device(indices.device):
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                logits = step(indices)  # libraries set themselves up per stream
            output = self._outputs.setdefault(logits.shape, logits)
            pool = next((other.pool() for other in self._graphs), None)
            # Other threads, such as the server's Whisper, may go on using the device.
            with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
                output.copy_(step(indices))
        self._graphs.add(graph)

        def replay(new: Tensor) -> Tensor:
            indices.copy_(new)
            graph.replay()
            return output.clone()

        return replay
