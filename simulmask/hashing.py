"""Hashes of text, tensors and files. A large file is read once for each version of it."""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from simulmask.files import write_whole

_SMALL_BYTES = 1 << 24
_SETTLED_SECONDS = 2  # a file system's clock is coarse: a younger file may change unnoticed


def file_version(path: Path) -> str:
    """Changes with every write to the file, also one that restores its size and date."""
    status = path.stat()
    facts = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return f"{path.resolve()} {facts}"


def file_hash(file: str | Path) -> str:
    """SHA-256, remembered in the user's cache folder."""
    path = Path(file)
    status = path.stat()
    if status.st_size < _SMALL_BYTES or time.time() - status.st_ctime < _SETTLED_SECONDS:
        return _read_and_hash(path)
    key = hashlib.sha256(file_version(path).encode(errors="replace")).hexdigest()
    memo = user_cache_path("simulmask") / "hashes" / key
    with suppress(OSError):
        return memo.read_text("ascii")
    value = _read_and_hash(path)
    with suppress(OSError):  # a home folder may be read-only
        memo.parent.mkdir(parents=True, exist_ok=True)
        write_whole(memo, [value])
    return value


def _read_and_hash(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def digest(lines: Iterable[str]) -> str:
    """Stands in for much text among the settings."""
    state = hashlib.sha256()
    for line in lines:
        state.update(f"{line}\n".encode(errors="replace"))
    return state.hexdigest()[:12]


def arrays_hash(arrays: Iterable[Any]) -> str:
    """Of every byte of each tensor or numpy array."""
    state = hashlib.sha256()
    for flat in (array.reshape(-1) for array in arrays if hasattr(array, "reshape")):
        if hasattr(flat, "detach"):
            uint8 = flat[:0].byte().dtype  # this layer does not import torch
            flat = flat.detach().cpu().contiguous().view(uint8).numpy()
        state.update(str(flat.tolist()).encode() if flat.dtype.hasobject else flat.tobytes())
    return state.hexdigest()
