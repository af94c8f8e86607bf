"""Matrix products with weights that were laid out once, rather than at every call."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from simulmask.models.hardware import has_native_bfloat16, is_x86
from simulmask.native.linear import Linear

Kernel = Callable[[Tensor], Tensor]

_FLOAT32_ROUNDING = 2.0**-24
_INT8_INPUT_STEPS = 63  # seven bits: with eight, AVX2 overflows in its 16-bit sums
_USUAL_ROWS = 64
_ROW_BITS = 4  # significant ones: eight sizes per doubling


def is_x86_float32(device: torch.device, dtype: torch.dtype) -> bool:
    # torch for ARM names these engines too.
    has_fbgemm = is_x86() and torch.backends.quantized.engine in ("x86", "fbgemm")
    return device.type == "cpu" and dtype is torch.float32 and has_fbgemm


def is_x86_bfloat16(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" and dtype is torch.bfloat16 and has_native_bfloat16(device)


def exact_kernel(weight: Tensor, bias: Tensor | None) -> Kernel:
    """Storing float32 weights in the 16 bits that they were published in halves a step's reads."""
    if is_x86_float32(weight.device, weight.dtype):
        if _fits(weight, torch.bfloat16) and (native := Linear.of(weight, bias, torch.bfloat16)):
            return native
        if _fits(weight, torch.float16):
            return _half_stored(weight, bias)
        return Linear.of(weight, bias, torch.float32) or _blocked(weight, bias)
    if weight.dtype is torch.bfloat16 and (native := Linear.of(weight, bias, torch.bfloat16)):
        return native
    if is_x86_bfloat16(weight.device, weight.dtype):
        return _blocked(weight, bias)
    return lambda inputs: linear(inputs, weight, bias)


def int8_kernel(weight: Tensor, bias: Tensor | None) -> Kernel:
    """A scale per output channel. Each token has its own, so that no stream affects another."""
    if native := Linear.of(weight, bias, torch.int8):
        return native
    scales = _largest(weight)[:, 0].double() / 127
    with warnings.catch_warnings(action="ignore"):  # deprecated, with no other way to this kernel
        rounded = torch.quantize_per_channel(weight, scales, (scales * 0).long(), 0, torch.qint8)
    packed = torch.ops.quantized.linear_prepack(rounded, None)
    product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.op

    def kernel(inputs: Tensor) -> Tensor:
        largest, steps = _largest(inputs), _INT8_INPUT_STEPS
        outputs = product(inputs / largest, 1 / steps, steps + 1, packed).mul_(largest)
        return outputs if bias is None else outputs.add_(bias)

    return kernel


def _fits(weight: Tensor, dtype: torch.dtype) -> bool:
    return all(
        (block.to(dtype).float() - block).norm() <= _FLOAT32_ROUNDING * block.norm()
        for block in weight.split(1024)
    )


def _half_stored(weight: Tensor, bias: Tensor | None) -> Kernel:
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    product = torch.ops.quantized.linear_dynamic_fp16.op  # its Python wrapper is slow
    return lambda inputs: product(inputs, packed)


def _blocked(weight: Tensor, bias: Tensor | None) -> Kernel:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
    product = torch.ops.mkldnn._linear_pointwise.default

    def kernel(inputs: Tensor) -> Tensor:
        # oneDNN builds and keeps code for each number of rows, so only a few numbers may occur.
        rows = inputs.numel() // inputs.shape[-1]
        if not (extra := -rows % (1 << max(rows.bit_length() - _ROW_BITS, 0))):
            return product(inputs, packed, bias, "none", [], "")
        outputs = kernel(pad(inputs.reshape(rows, -1), (0, 0, 0, extra)))
        return outputs[:rows].view(*inputs.shape[:-1], -1)

    return kernel


def _largest(rows: Tensor) -> Tensor:
    return rows.abs().amax(-1, keepdim=True).clamp_min_(1e-12)
