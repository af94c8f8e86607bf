"""Reading users' text files, and writing results safely."""

import bz2
import gzip
import json
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, filterfalse
from pathlib import Path
from typing import IO, Any, BinaryIO

from simulmask.errors import InputError

MAX_FILE_BYTES = 2 << 30
_BLOCK_BYTES = 1 << 20
_PACKED: dict[str, tuple[str, Any]] = {
    ".gz": ("gzip", gzip.open),
    ".xz": ("xz", lzma.open),
    ".bz2": ("bzip2", bz2.open),
}
RECORDING_SUFFIXES = (
    *(".wav", ".flac", ".aif", ".aiff", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".wma"),
    *(".mp4", ".m4v", ".mov", ".webm", ".mkv", ".mka", ".avi"),
)
_NOT_READ = {
    ".xlsx .xlsm .xls .ods .numbers": "a spreadsheet: save it as CSV, in UTF-8",
    ".docx .doc .odt .rtf .pdf": "a formatted document: save it as plain text, in UTF-8",
    ".zip .tar .tgz .7z .rar .zst": "an archive: unpack it",
    ".parquet .arrow": "a dataset's file: give its folder as data.dataset",
    " ".join(RECORDING_SUFFIXES): "a recording: give it as data.audio",
    ".sbv .sub .smi .stl .ttml .dfxp": "in a subtitle format that is not read: use SRT, VTT or ASS",
}
_SIGNATURES = {
    b"PK\3\4": "a zip archive, as spreadsheets and documents are: save it as text",
    b"%PDF-": "a PDF: save it as plain text",
    b"\x1f\x8b": "gzipped: let its name end in .gz",
    b"\xfd7zXZ": "packed by xz: let its name end in .xz",
    b"BZh91AY": "packed by bzip2: let its name end in .bz2",
}


def suffix_of(name: str | Path) -> str:
    """In lower case, and that of the content if the file is packed."""
    path = Path(str(name).lower())
    return Path(path.stem).suffix if path.suffix in _PACKED else path.suffix


def read_text(path: Path) -> str:
    """A name that ends in .gz, .xz or .bz2 is unpacked."""
    return "".join(_blocks(path))


def read_bytes(path: Path, most: int | None = None) -> bytes:
    with _opened(path) as file:
        return file.read(most) if most else b"".join(_within_the_limit(file, path))


def stream_lines(path: Path) -> Iterator[str]:
    """The lines of a JSON Lines file, without ever holding all of it."""
    for block in _blocks(path):
        yield from split_lines(block)


def _blocks(path: Path) -> Iterator[str]:
    """Each ends with a whole line, so no character is cut in two."""
    line, encoding = 1, "utf-8-sig"
    with _opened(path) as file:
        for data in _within_the_limit(file, path):
            if line == 1 and (kind := next(filter(data.startswith, _SIGNATURES), None)):
                raise InputError(f"{path} is {_SIGNATURES[kind]}")
            try:
                text = data.decode(encoding)
            except UnicodeDecodeError as error:
                raise not_utf8(path, line + error.object.count(b"\n", 0, error.start)) from error
            if "\0" in text:  # UTF-16 without a byte order mark can pass as UTF-8
                raise not_utf8(path, line + text.count("\n", 0, text.index("\0")))
            yield text
            line, encoding = line + text.count("\n"), "utf-8"


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    for suffixes, kind in _NOT_READ.items():
        if suffix_of(path) in suffixes.split():
            raise InputError(f"{path} is {kind}")
    packer, unpack = _PACKED.get(path.suffix.lower(), ("text", open))
    try:
        with unpack(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or f"it is not a whole {packer} file"
        raise InputError(f"cannot read {path}: {cause}") from error


def _within_the_limit(file: IO[bytes], path: Path) -> Iterator[bytes]:
    size, stored = 0, path.stat().st_size
    while max(size, stored) <= MAX_FILE_BYTES:
        if not (data := file.read(_BLOCK_BYTES) + file.readline(MAX_FILE_BYTES)):
            return
        if (size := size + len(data)) <= MAX_FILE_BYTES:
            yield data
    raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB: split it")


@contextmanager
def whole_file(
    path: Path, on_failure: Callable[[Path], None] = Path.unlink, *, overwrite: bool = True
) -> Iterator[BinaryIO]:
    """A file that gets its name once it is whole. Until then, the name ends in `.part`.

    So a kill or a full disk leaves the earlier file.
    """
    drafts = (path.with_name(f"{path.name}.{number}.part") for number in count(os.getpid()))
    draft = next(filterfalse(os.path.lexists, drafts))  # process ids recur, as in containers
    file = draft.open("xb")
    try:
        with file:
            yield file
        if overwrite or _take_name(path):
            draft.replace(path)
            return
    except BaseException:
        if draft.exists():
            on_failure(draft)
        raise
    raise InputError(f"{path} has been made meanwhile, so the output is in {draft}")


def _take_name(path: Path) -> bool:
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        return True
    return False


def write_whole(path: Path, parts: Iterable[str]) -> None:
    with whole_file(path) as file:
        file.writelines(map(str.encode, parts))


def write_json(path: Path, content: object) -> None:
    write_whole(path, [json.dumps(content, indent=2, ensure_ascii=False), "\n"])


def require_writable_folder(path: Path) -> None:
    """It need not exist yet."""
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to")


def not_utf8(name: Path | str, line: int) -> InputError:
    return InputError(f"{name} is not UTF-8 text (line {line}): save it as UTF-8")


def split_lines(text: str) -> list[str]:
    """Only LF ends a line, or CR where there is no LF. `str.splitlines` would misalign files."""
    lines = text.split("\n" if "\n" in text else "\r")
    return lines if lines[-1] else lines[:-1]
