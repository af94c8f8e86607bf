"""The device and number format that suit the machine."""

import torch

from simulmask.errors import InputError, first_line

_DTYPES = {
    "float32": torch.float32,
    "fp32": torch.float32,
    "bfloat16": torch.bfloat16,
    "bf16": torch.bfloat16,
    "float16": torch.float16,
    "fp16": torch.float16,
}


def choose_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"cannot use device {name!r} ({first_line(error).split(':')[0]}): try auto, cpu or cuda"
        ) from error


def choose_dtype(name: str | torch.dtype, device: torch.device) -> torch.dtype:
    if isinstance(name, torch.dtype):
        return name
    if name == "auto":
        return torch.bfloat16 if has_native_bfloat16(device) else torch.float32
    if name.lower() not in _DTYPES:
        raise InputError(f"unknown dtype {name!r}: use auto, float32, bfloat16 or float16")
    return _DTYPES[name.lower()]


def has_native_bfloat16(device: torch.device) -> bool:
    """Where it is emulated, bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
