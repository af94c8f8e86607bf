"""Writing a run so that a kill at any moment loses no finished sentence.

Each process appends to a log of its own, in the order in which sentences finish. Starting and
finishing both gather all logs into one, in order.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from simulmask.data.files import require_writable_folder, write_whole
from simulmask.data.settings import first_difference
from simulmask.errors import InputError
from simulmask.scoring import run_folder as files
from simulmask.scoring.instances import Instance, parse_instances
from simulmask.scoring.run_folder import RunFolder

_SCORE_FILES = files.SCORES, files.TABLE, files.SENTENCES
_ALL_FILES = *_SCORE_FILES, files.COMET, files.LOG, files.SIMULEVAL, files.RECORD


@dataclass(frozen=True)
class RunWriter:
    folder: RunFolder

    def check(self, settings: Mapping[str, Any], *, overwrite: bool) -> None:
        """Refuse a folder in which a run with these settings would destroy or mix something."""
        path = self.folder.path
        require_writable_folder(path)
        if overwrite:
            return
        advice = "choose another output_dir, or add overwrite=true"
        stored = self.folder.record().get("settings")
        if stored is None:
            if present := [name for name in _ALL_FILES if (path / name).exists()]:
                raise InputError(f"{path / present[0]} exists: {advice}")
        elif difference := first_difference(stored, settings):
            raise InputError(f"{path} was made with {difference}: {advice}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock if the process dies."""
        path = self.folder.path
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another process is writing {path}") from None
        try:
            yield
        finally:
            lock.release()

    def missing(self, sentences: int) -> list[int]:
        """The indices still to be translated. Sentences that failed get another try."""
        done = {index for index, _ in self._lines(with_failures=False)}
        return [index for index in range(sentences) if index not in done]

    def start(self, record: Mapping[str, Any], *, overwrite: bool) -> None:
        path = self.folder.path
        stale = [path / name for name in (_ALL_FILES if overwrite else _SCORE_FILES)]
        for file in (*(self._logs() if overwrite else ()), *stale):
            file.unlink(missing_ok=True)
        self.folder.write_record(record)
        self.gather(with_failures=False)

    def append(self, instances: Iterable[Instance], rank: int = 0) -> None:
        name = f"instances.{rank}.log" if rank else files.LOG
        with (self.folder.path / name).open("a", encoding="utf-8", buffering=1) as file:
            for instance in instances:
                file.write(f"{instance.to_json()}\n")

    def gather(self, *, with_failures: bool = True) -> None:
        lines = dict(self._lines(with_failures=with_failures))
        main = self.folder.path / files.LOG
        write_whole(main, (lines[index] for index in sorted(lines)))
        for log in self._logs():
            if log != main:
                log.unlink()

    def _logs(self) -> list[Path]:
        path = self.folder.path
        return [*path.glob(files.LOG), *path.glob("instances.[0-9]*.log")]

    def _lines(self, *, with_failures: bool) -> Iterator[tuple[int, str]]:
        for log in self._logs():
            with log.open(encoding="utf-8-sig", errors="replace") as file:
                for number, line in enumerate(file, start=1):
                    if not line.endswith("\n"):
                        break  # torn by a kill or a full disk
                    for instance in parse_instances([line], log, first_line=number):
                        if with_failures or instance.error is None:
                            yield instance.index, line
