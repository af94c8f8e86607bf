"""A linear layer that costs little to call, and whose rows never affect each other."""

from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from simulmask.native.compiler import Function, address, kernel, record

_GROUP = 64  # as in linear.c


class Linear:
    """Weights laid out for linear.c, as a function of the layer's input."""

    def __init__(
        self, function: Function, stored: Tensor, scales: Tensor, bias: Tensor, dtype: torch.dtype
    ) -> None:
        """stored [width, depth] in any of the three formats; `dtype` is that of the inputs."""
        (self.width, self.depth), self.dtype = stored.shape, dtype
        panel = function.constant("panel_width")
        spare = -self.depth % _GROUP if stored.dtype is torch.uint8 else 0
        words = pad(stored, (0, spare, 0, -self.width % panel)).contiguous().view(torch.int32)
        panels = words.unflatten(0, (-1, panel)).transpose(1, 2).contiguous()
        self._function, self._tensors = function, (panels, scales, bias.float().contiguous())
        self.record = record(function.address, self.depth, self.width, *self._tensors)

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None, stored_as: torch.dtype) -> Self | None:
        """None if torch must do it. The weights are rounded to float32, bfloat16 or int8."""
        has, (width, depth) = torch.cpu.get_capabilities().get, weight.shape
        # With AMX, torch has faster instructions than these.
        if not has("avx2") or (has("amx_bf16") and weight.dtype is torch.bfloat16):
            return None
        if stored_as is torch.bfloat16 and depth % 2:
            return None
        if not (function := kernel("linear", "snnn", weight, PER_WORD=4 // stored_as.itemsize)):
            return None
        scales = torch.ones(width, dtype=torch.float32)
        if stored_as is torch.int8:
            scales = weight.abs().amax(1).float().clamp_min(1e-12) / 127
            stored = (weight / scales[:, None]).round_().add_(128).to(torch.uint8)
        else:
            stored = weight.to(stored_as)
        return cls(function, stored, scales, 0 * scales if bias is None else bias, weight.dtype)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.contiguous()
        outputs = inputs.new_empty(*inputs.shape[:-1], self.width)
        given = address(inputs, self.depth, self.dtype)
        self._function(self.record, inputs.numel() // self.depth, given, outputs.data_ptr())
        return outputs

    def __deepcopy__(self, _: object) -> Self:
        return self  # the record points at these very tensors, which never change
