"""A bfloat16 linear layer that costs little to call, and whose rows never affect each other."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from simulmask.native.compiler import address, kernel

_PANEL = 64  # outputs that are computed together


def linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor] | None:
    """The layer as a function of its input, or None if torch must do it."""
    width, depth = weight.shape
    has = torch.cpu.get_capabilities().get
    # With AMX, torch has faster instructions than these.
    suits = has("avx512_bf16") and not has("amx_bf16") and weight.dtype is torch.bfloat16
    if not (suits and depth % 2 == 0 and (function := kernel("linear", "n" * 7, weight))):
        return None
    spare = -width % _PANEL
    shift = pad(torch.zeros(width) if bias is None else bias.float(), (0, spare))
    # [panels, pairs of inputs, outputs, 2]: one instruction takes a pair for each of 16 outputs.
    panels = pad(weight, (0, 0, 0, spare)).view(-1, _PANEL, depth // 2, 2).transpose(1, 2)
    panels = panels.contiguous()

    def layer(inputs: Tensor) -> Tensor:
        inputs = inputs.contiguous()
        outputs = inputs.new_empty(*inputs.shape[:-1], width)
        function(
            *(inputs.numel() // depth, depth // 2, width, address(inputs, depth, panels.dtype)),
            *(panels.data_ptr(), shift.data_ptr(), outputs.data_ptr()),
        )
        return outputs

    return layer
