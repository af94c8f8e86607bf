"""glibc's allocator, set up for decoding. With any other, nothing is done."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_SPARE_BYTES = 256 << 20


def settle_heap() -> None:
    """Give back what loading has freed, which would double the process's size. From then on keep
    what a step frees, or the next one would fault every page of its tensors in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            libc.mallopt(option, _SPARE_BYTES)
