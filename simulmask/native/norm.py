"""RMS normalisation, for which the stock layers take eight operations."""

from collections.abc import Callable

import torch
from torch import Tensor

from simulmask.native.compiler import address, kernel


def rms_norm(weight: Tensor, epsilon: float) -> Callable[[Tensor], Tensor] | None:
    """The layer as a function of its input, or None if torch must do it."""
    if not (function := kernel("norm", "x" + "n" * 5, weight)):
        return None
    (width,), weight = weight.shape, weight.contiguous()

    def layer(inputs: Tensor) -> Tensor:
        inputs = inputs.contiguous()
        outputs = torch.empty_like(inputs)
        addresses = address(inputs, width, weight.dtype), weight.data_ptr(), outputs.data_ptr()
        function(epsilon, inputs.numel() // width, width, *addresses)
        return outputs

    return layer
