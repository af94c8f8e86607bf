"""Reading users' text files, and checking where results go."""

import os
from pathlib import Path

from simulmask.errors import InputError

MAX_FILE_BYTES = 2 << 30


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB: split it")
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise not_utf8(path, error.object.count(b"\n", 0, error.start) + 1) from error
    if "\0" in text:  # UTF-16 without a byte order mark can pass as UTF-8
        raise not_utf8(path, text.count("\n", 0, text.index("\0")) + 1)
    return text


def require_writable_folder(path: Path) -> None:
    """It need not exist yet."""
    nearest = next(one for one in (path, *path.parents) if one.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to")


def not_utf8(name: Path | str, line: int) -> InputError:
    return InputError(f"{name} is not UTF-8 text (line {line}): save it as UTF-8")


def split_lines(text: str) -> list[str]:
    """Only LF ends a line, or CR where there is no LF. `str.splitlines` would misalign files."""
    lines = text.split("\n" if "\n" in text else "\r")
    return lines if lines[-1] else lines[:-1]
