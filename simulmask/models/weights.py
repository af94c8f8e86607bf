"""A model's linear layers and norms, exchanged for ones that only decode, and faster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from copy import deepcopy
from enum import StrEnum
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from simulmask.errors import InputError
from simulmask.hashing import arrays_hash
from simulmask.models.hardware import call_allocator
from simulmask.models.kernels import (
    Kernel,
    exact_kernel,
    int8_kernel,
    is_x86_bfloat16,
    is_x86_float32,
)
from simulmask.native.norm import rms_norm

# By their parent's name: layers that take the same input, so that one product serves them all.
_SIBLINGS = {
    "self_attn": ("q_proj", "k_proj", "v_proj"),
    "mlp": ("gate_proj", "up_proj"),
    "SelfAttention": ("q", "k", "v"),
    "EncDecAttention": ("k", "v"),
}
# Those that scale by their weight as it is. Gemma's adds one to it.
_PLAIN_NORMS = {f"{name}RMSNorm" for name in ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")}
_PLAIN_NORMS |= {"GraniteRMSNorm", "GraniteMoeHybridRMSNorm", "T5LayerNorm", "MT5LayerNorm"}


class Weights(StrEnum):
    STOCK = "stock"
    PACKED = "packed"
    INT8 = "int8"
    FOUR_BIT = "4bit"
    EIGHT_BIT = "8bit"


BITS_AND_BYTES = Weights.FOUR_BIT, Weights.EIGHT_BIT  # quantised as they load


def choose_weights(name: str, device: torch.device, dtype: torch.dtype) -> Weights:
    """`auto` packs only where that has been measured to pay."""
    name = name.lower()
    if name == "auto":
        pays = is_x86_float32(device, dtype) or is_x86_bfloat16(device, dtype)
        return Weights.PACKED if pays else Weights.STOCK
    if name not in list(Weights):
        raise InputError(
            f"model.weights must be auto, stock, packed or int8, or 4bit or 8bit; not {name!r}"
        )
    if name == Weights.INT8 and not is_x86_float32(device, dtype):
        raise InputError("model.weights=int8 needs an x86 CPU and model.dtype=float32")
    return Weights(name)


def pack_weights(model: nn.Module, weights: str = "auto") -> None:
    """Make a model decode faster, in place. It can then no longer be trained, saved or moved.

    Args:
        weights: `packed`, `int8`, `stock` for no change, or `auto` to pack where that pays.
    """
    # A packed layer's numbers can no longer be read, and a run's identity needs them.
    whole = getattr(model, "hash_before_packing", "") + arrays_hash(model.state_dict().values())
    if pack_layers(model, weights):
        vars(model)["hash_before_packing"] = whole


@torch.no_grad()
def pack_layers(model: nn.Module, weights: str) -> bool:
    """`pack_weights` for a model that is known by its files. False if it stays as it is."""
    first = next(model.parameters())
    kind = choose_weights(weights, first.device, first.dtype)
    if kind in BITS_AND_BYTES:
        raise InputError(f"weights={kind} is for loading: pass it to Translator.from_pretrained")
    if kind is not Weights.STOCK:
        # By name, so that each layer is freed before the next is packed.
        for names in list(_groups(model)):
            _pack(model, names, int8_kernel if kind is Weights.INT8 else exact_kernel)
        model.requires_grad_(False)
        vars(model)["save_pretrained"] = _refuse_to_save  # it would leave the packed layers out
        for norm in model.modules():
            if type(norm).__name__ in _PLAIN_NORMS:
                _fuse_norm(norm)
        call_allocator("malloc_trim", 0)  # or the freed weights would stay with the process
    return kind is not Weights.STOCK


def packed_twin(model: PreTrainedModel) -> PreTrainedModel:
    """To decode with, while the model stays fit to be saved. Itself where packing does not pay."""
    if choose_weights("auto", model.device, model.dtype) is Weights.STOCK:
        return model
    pack_layers(twin := deepcopy(model), "auto")
    return twin


def _refuse_to_save(*_: Any, **__: Any) -> None:
    raise InputError("packed weights cannot be saved: load the model with weights='stock'")


def decoding_mode(model: nn.Module) -> Callable[[], AbstractContextManager[object]]:
    """Inference mode is faster, but sharded weights under training do not survive it."""
    may_train = any(weight.requires_grad for weight in model.parameters())
    return torch.no_grad if may_train else torch.inference_mode


class PackedLinear(nn.Module):
    """`kernel` computes for its siblings too; `forward` gives this layer's part."""

    def __init__(self, kernel: Kernel, forward: Kernel, like: Tensor) -> None:
        super().__init__()
        self.register_buffer("sample", like[:: len(like) // 16 + 1, :16].clone())  # to know it by
        self.weight = like.new_empty(0)  # models cast their inputs to its type
        self.kernel, self.forward = kernel, forward


class _Fused:
    """The first sibling to be called computes for all of them."""

    def __init__(self, kernel: Kernel, widths: list[int]) -> None:
        self._kernel = kernel
        self._widths = widths
        self._waiting: dict[int, tuple[Tensor, Tensor]] = {}  # inputs and outputs

    def part(self, index: int, inputs: Tensor) -> Tensor:
        if index not in self._waiting or self._waiting[index][0] is not inputs:
            parts = self._kernel(inputs).split_with_sizes(self._widths, -1)
            self._waiting = {number: (inputs, part) for number, part in enumerate(parts)}
        return self._waiting.pop(index)[1]


def _groups(model: nn.Module) -> Iterator[list[str]]:
    for path, parent in model.named_modules():
        prefix = f"{path}." if path else ""
        names = [
            name for name, child in parent.named_children() if type(child) in (nn.Linear, Conv1D)
        ]
        together = [name for name in names if name in _SIBLINGS.get(path.split(".")[-1], ())]
        if together:
            yield [prefix + name for name in together]
        yield from ([prefix + name] for name in names if name not in together)


def _pack(
    model: nn.Module, names: list[str], make: Callable[[Tensor, Tensor | None], Kernel]
) -> None:
    weights, biases = zip(*(_parameters(model.get_submodule(name)) for name in names), strict=True)
    if len(names) == 1:
        parts = [kernel := make(weights[0], biases[0])]
    else:
        filled = [
            weight.new_zeros(len(weight)) if bias is None else bias
            for weight, bias in zip(weights, biases, strict=True)
        ]
        bias = torch.cat(filled) if any(own is not None for own in biases) else None
        fused = _Fused(kernel := make(torch.cat(weights), bias), list(map(len, weights)))
        parts = [partial(fused.part, index) for index in range(len(names))]
    for name, part, weight in zip(names, parts, weights, strict=True):
        model.set_submodule(name, PackedLinear(kernel, part, weight))


def _fuse_norm(norm: Any) -> None:
    norm.forward = rms_norm(norm.weight, norm.variance_epsilon) or norm.forward


def _parameters(layer: nn.Module) -> tuple[Tensor, Tensor | None]:
    """The weight as [outputs, inputs], and the bias."""
    found = layer.state_dict()
    weight = found["weight"].T if isinstance(layer, Conv1D) else found["weight"]
    return weight.contiguous(), found.get("bias")
