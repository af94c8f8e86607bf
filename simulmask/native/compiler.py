"""Builds a kernel for this very CPU.

That takes under a second, so nothing is kept on disk, where a cluster's other CPUs could find it.
"""

import ctypes
import logging
import os
import platform
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

Function = Callable[..., None]

_log = logging.getLogger(__name__)
_FLAGS = ["-O3", "-march=native", "-fno-math-errno", "-fno-trapping-math", "-fopenmp", "-fPIC"]
_TYPES: dict[str, Any] = {"n": ctypes.c_long, "x": ctypes.c_double}


def is_wanted() -> bool:
    is_supported = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    return is_supported and os.environ.get("SIMULMASK_NATIVE") != "0"


def kernel(name: str, signature: str, like: torch.Tensor, **constants: int) -> Function | None:
    """The function `name` of `name.c` for tensors like this one, or None if torch must do it.

    `signature` has an "n" for each address or size, and an "x" for each real number.
    """
    if not (like.is_cpu and like.dtype in (torch.float32, torch.bfloat16) and is_wanted()):
        return None
    return _build(name, signature, BFLOAT16=int(like.dtype is torch.bfloat16), **constants)


def address(tensor: torch.Tensor, width: int, dtype: torch.dtype) -> int:
    """C checks nothing, and would read past the end of any other tensor."""
    found = tensor.shape[-1], tensor.dtype, tensor.is_cpu
    assert found == (width, dtype, True), f"a kernel for {width} x {dtype} on a CPU got {found}"
    return tensor.data_ptr()


@cache
def _build(name: str, signature: str, **constants: int) -> Function | None:
    source = Path(__file__).with_name(f"{name}.c")
    defined = [f"-D{key}={value}" for key, value in constants.items()]
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # NFS keeps what is loaded
            library = f"{folder}/{name}.so"
            command = ["gcc", *_FLAGS, *defined, str(source), "-shared", "-lm", "-o", library]
            subprocess.run(command, check=True, capture_output=True)
            function = ctypes.CDLL(library)[name]
    except (OSError, subprocess.CalledProcessError) as error:
        _log.debug("building %s: %s", source.name, getattr(error, "stderr", error))
        _warn_once()
        return None
    function.argtypes = [_TYPES[letter] for letter in f"n{signature}"]
    return partial(_with_threads, function)


def _with_threads(function: Function, *arguments: float) -> None:
    function(torch.get_num_threads(), *arguments)


@cache
def _warn_once() -> None:
    _log.warning(
        "decoding will be slower: the CPU kernels could not be built. "
        "Install gcc 10 or newer, or set SIMULMASK_NATIVE=0 to do without them"
    )
