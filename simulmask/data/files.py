"""Reading users' text files, and writing results safely."""

import gzip
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from simulmask.errors import InputError

MAX_FILE_BYTES = 2 << 30
_BLOCK_BYTES = 1 << 20


def read_text(path: Path) -> str:
    """A name that ends in .gz is unpacked."""
    return "".join(_blocks(path))


def stream_lines(path: Path) -> Iterator[str]:
    """The lines of a JSON Lines file, without ever holding all of it."""
    for block in _blocks(path):
        yield from split_lines(block)


def _blocks(path: Path) -> Iterator[str]:
    """Each ends with a whole line, so no character is cut in two."""
    too_large = InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB: split it")
    size, line, encoding = 0, 1, "utf-8-sig"
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise too_large
            while data := file.read(_BLOCK_BYTES) + file.readline(MAX_FILE_BYTES):
                if (size := size + len(data)) > MAX_FILE_BYTES:
                    raise too_large
                text = data.decode(encoding)
                if "\0" in text:  # UTF-16 without a byte order mark can pass as UTF-8
                    raise not_utf8(path, line + text.count("\n", 0, text.index("\0")))
                yield text
                line, encoding = line + text.count("\n"), "utf-8"
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is not a whole gzip file"
        raise InputError(f"cannot read {path}: {cause}") from error
    except UnicodeDecodeError as error:
        raise not_utf8(path, line + error.object.count(b"\n", 0, error.start)) from error


def write_whole(path: Path, parts: Iterable[str]) -> None:
    """All or nothing, so that a kill or a full disk leaves the earlier file."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(parts)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    write_whole(path, [json.dumps(content, indent=2, ensure_ascii=False), "\n"])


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
