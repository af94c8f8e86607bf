"""Builds a kernel for this very CPU, and hands it its arguments.

That takes about a second, so nothing is kept on disk, where a cluster's other CPUs could find it.
"""

import ctypes
import logging
import os
import platform
import struct
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from simulmask.warning import warn

_log = logging.getLogger(__name__)
_FLAGS = ["-O3", "-march=native", "-fno-math-errno", "-fno-trapping-math", "-fopenmp", "-fPIC"]
_TYPES: dict[str, Any] = {"n": ctypes.c_long, "x": ctypes.c_double, "s": ctypes.c_char_p}


@dataclass(frozen=True)
class Function:
    """A C function whose first argument is the number of threads."""

    library: ctypes.CDLL
    pointer: Any

    def __call__(self, *arguments: float | bytes) -> None:
        self.pointer(torch.get_num_threads(), *arguments)

    def __deepcopy__(self, _: object) -> "Function":
        return self

    @property
    def address(self) -> int:
        return ctypes.cast(self.pointer, ctypes.c_void_p).value or 0

    def constant(self, name: str) -> int:
        return ctypes.c_long.in_dll(self.library, name).value


def is_wanted() -> bool:
    is_supported = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    return is_supported and os.environ.get("SIMULMASK_NATIVE") != "0"


def kernel(name: str, signature: str, like: torch.Tensor, **constants: int) -> Function | None:
    """The function `name` of `name.c` for tensors like this one, or None if torch must do it.

    `signature` has an "n" for each address or size, an "x" for each real number, and an "s" for
    each `record`.
    """
    if not (like.is_cpu and like.dtype in (torch.float32, torch.bfloat16) and is_wanted()):
        return None
    return _build(name, signature, BFLOAT16=int(like.dtype is torch.bfloat16), **constants)


def record(*fields: float | torch.Tensor | bytes | None) -> bytes:
    """A C structure. Tensors and other records go in as pointers, so the caller must keep them."""
    kinds = "".join("d" if isinstance(one, float) else "q" for one in fields)
    return struct.pack(kinds, *map(_field, fields))


def address(tensor: torch.Tensor, width: int, dtype: torch.dtype) -> int:
    """C checks nothing, and would read past the end of any other tensor."""
    found = tensor.shape[-1], tensor.dtype, tensor.is_cpu
    assert found == (width, dtype, True), f"a kernel for {width} x {dtype} on a CPU got {found}"
    return tensor.data_ptr()


def _field(value: float | torch.Tensor | bytes | None) -> float:
    if isinstance(value, bytes):
        return ctypes.cast(value, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
    return value.data_ptr() if isinstance(value, torch.Tensor) else 0 if value is None else value


@cache
def _build(name: str, signature: str, **constants: int) -> Function | None:
    source = Path(__file__).with_name(f"{name}.c")
    defined = [f"-D{key}={value}" for key, value in constants.items()]
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # NFS keeps what is loaded
            path = f"{folder}/{name}.so"
            command = ["gcc", *_FLAGS, *defined, str(source), "-shared", "-lm", "-o", path]
            subprocess.run(command, check=True, capture_output=True)
            library = ctypes.CDLL(path)
    except (OSError, subprocess.CalledProcessError) as error:
        _log.debug("building %s: %s", source.name, getattr(error, "stderr", error))
        _warn_once()
        return None
    function = library[name]
    function.argtypes = [_TYPES[letter] for letter in f"n{signature}"]
    return Function(library, function)


@cache
def _warn_once() -> None:
    warn(
        "decoding will be slower: the CPU kernels could not be built. "
        "Install gcc 10 or newer, or set SIMULMASK_NATIVE=0 to do without them"
    )
