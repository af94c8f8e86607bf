"""The device and number format that suit the machine."""

import ctypes
import os
import platform

import torch

from simulmask.errors import InputError, first_line

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_SPARE_BYTES = 256 << 20
TRAINING_SPARE_BYTES = (1 << 31) - 1  # the most that mallopt takes; gradients come and go each step
_KERNEL_CACHES = "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"  # oneDNN's and torch's
_FEW_SHAPES = 64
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


def input_device(model: torch.nn.Module) -> torch.device:
    """Where its ids go. Weights that a device map has offloaded have none."""
    held = (weight.device for weight in model.parameters() if not weight.is_meta)
    return next(held, torch.device("cpu"))


def call_allocator(function: str, *arguments: int) -> None:
    """One of glibc's extensions to malloc, which another allocator in its place may lack."""
    if platform.libc_ver()[0] == "glibc" and hasattr(library := ctypes.CDLL(None), function):
        getattr(library, function)(*arguments)


def keep_freed_memory(spare_bytes: int = _SPARE_BYTES) -> None:
    """Or each step would fault its pages in again. It holds for the process: for commands only."""
    for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        call_allocator("mallopt", option, spare_bytes)


def keep_few_shapes() -> None:
    """Limits the code that oneDNN keeps for each shape of product, if called before the first.

    Each training batch has new shapes. Their code would pin the heap between the freed tensors,
    so that memory grew by gigabytes. It holds for the process: for commands only.
    """
    for cache in _KERNEL_CACHES:
        os.environ.setdefault(cache, str(_FEW_SHAPES))


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def has_native_bfloat16(device: torch.device) -> bool:
    """Where it is emulated, bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
