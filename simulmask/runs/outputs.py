"""The one rule for what commands write.

A command removes or replaces only files that it wrote, only once the replacement is whole, and
never an input. So new files are made in a hidden draft and then moved into place, and a list in
the folder remembers which of its files are whose.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from simulmask.errors import InputError
from simulmask.files import require_writable_folder, whole_file, write_json
from simulmask.runs import older
from simulmask.runs.stored import stored_json

HIDDEN = ".simulmask"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class OutputFolder:
    """The files that one kind of command has written in a folder, by their relative names."""

    path: Path
    owner: str  # run, report, training or export
    inputs: Collection[Path] = ()

    @property
    def hidden(self) -> Path:
        return self.path / HIDDEN

    @property
    def draft(self) -> Path:
        """Where files are made before `publish`."""
        return self.hidden / f"{self.owner}.draft"

    @property
    def successor(self) -> "OutputFolder":
        """Where a long job that is to overwrite this one runs, and resumes, until `succeed`."""
        return replace(self, path=self.hidden / f"{self.owner}.next")

    def written(self) -> set[str]:
        listed = self._read_list()
        names = [*listed["files"], *listed.get("next", ())]
        return {name for name in names if (self.path / name).is_file()}

    def is_input(self, path: Path) -> bool:
        return any(_is_same_file(path, file) for file in self.inputs)

    def check(self, names: Iterable[str]) -> None:
        """Refuse to write `names` over anyone else's files, or to touch an input."""
        require_writable_folder(self.path)
        if "next" in self._read_list():
            with suppress(InputError), self.locked():  # which finishes the move
                pass
        written = self.written()
        for name in names:
            path = self.path / name
            require_writable_folder(path.parent)
            if self.is_input(path):
                raise InputError(f"{path} is an input: choose another output_dir")
            if os.path.lexists(path) and name not in written:
                raise InputError(
                    f"{path} exists, and simulmask did not write it: "
                    "move it, or choose another output_dir"
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder while changing it. The system frees the lock if the process dies."""
        self.hidden.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another process is writing {self.path}") from None
        try:
            self.tidy()
            yield
        finally:
            try:
                self.tidy()
            finally:
                lock.release()

    def tidy(self) -> None:
        """Finish a move that a kill cut short, and drop a draft that never became whole."""
        self._finish_move()
        shutil.rmtree(self.draft, ignore_errors=True)

    @contextmanager
    def drafting(self, *, removing: Iterable[str] = ()) -> Iterator[Path]:
        """A folder to write in. If that ends well, its files are published."""
        self.draft.mkdir(parents=True, exist_ok=True)
        yield self.draft
        self.publish(removing=removing)

    def publish(self, *, removing: Iterable[str] = ()) -> None:
        """Move the draft's files into the folder, and remove those of our own that are named."""
        made = (path for path in self.draft.rglob("*") if path.is_file())
        self._move(self.draft, {path.relative_to(self.draft).as_posix() for path in made}, removing)

    def succeed(self) -> None:
        """Exchange all our files for the successor's."""
        self._move(self.successor.path, self.successor.written(), removing=self.written())

    def discard_successor(self) -> None:
        shutil.rmtree(self.successor.path, ignore_errors=True)

    def _move(self, source: Path, names: set[str], removing: Iterable[str]) -> None:
        written = self.written()
        removed = written.intersection(removing)
        self.check(sorted(names | removed))
        # Once this is on disk, the move is finished by whoever locks the folder next.
        after = sorted(written - removed | names)
        self._write_list({"files": sorted(written), "next": after, "from": source.name})
        self._finish_move()

    def _finish_move(self) -> None:
        if "next" not in (listed := self._read_list()):
            return
        source = self.hidden / listed["from"]
        for name in listed["next"]:
            if (source / name).exists():
                if name not in listed["files"] and os.path.lexists(self.path / name):
                    raise InputError(f"{self.path / name} is in the way of a new file: move it")
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copymode(self._list, source / name)  # safetensors ignores the umask
                (source / name).replace(self.path / name)
        for name in set(listed["files"]) - set(listed["next"]):
            (self.path / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # it holds more
                    (self.path / parent).rmdir()
        shutil.rmtree(source, ignore_errors=True)
        self._write_list({"files": listed["next"]})

    @property
    def _list(self) -> Path:
        return self.hidden / f"{self.owner}.json"

    def _read_list(self) -> dict[str, Any]:
        if not self._list.exists():
            return {"files": list(older.unlisted_files(self.path, self.owner))}
        with stored_json(self._list, FORMAT_VERSION, "remove it") as listed:
            # A folder may come from anyone, and these names get removed.
            names = map(Path, [*listed["files"], *listed.get("next", ()), listed.get("from", "x")])
            if any(name.is_absolute() or ".." in name.parts or not name.parts for name in names):
                raise ValueError
        return listed

    def _write_list(self, content: dict[str, Any]) -> None:
        self.hidden.mkdir(parents=True, exist_ok=True)
        write_json(self._list, {"format_version": FORMAT_VERSION, **content})


def _is_same_file(path: Path, other: Path | int) -> bool:
    """`other` may be a file descriptor. Links count."""
    with suppress(OSError, ValueError):
        return path.is_file() and os.path.samestat(path.stat(), os.stat(other))
    return False


def check_output_file(path: Path, inputs: Iterable[Path | int], *, overwrite: bool) -> None:
    """For a file that the user names. Only `overwrite` lets it replace one."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file")
    if not _is_device(path):
        require_writable_folder(path.resolve().parent)
    if any(_is_same_file(path, file) for file in inputs):
        raise InputError(f"{path} is the input: choose another name")
    if path.is_file() and not overwrite:
        raise InputError(f"{path} exists: choose another name, or add overwrite=true")


@contextmanager
def output_file(
    path: Path, on_failure: Callable[[Path], None] = Path.unlink, *, overwrite: bool
) -> Iterator[BinaryIO]:
    """A `whole_file` that the user names, so it may be a link or a device."""
    if _is_device(path):
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path, on_failure, overwrite=overwrite) as file:
        yield file
        if overwrite and path.exists():
            shutil.copymode(path, file.name)


def _is_device(path: Path) -> bool:
    """True for a pipe or a terminal, which cannot be replaced."""
    return path.exists() and not path.is_file()
