"""Writing a run so that a kill at any moment loses no finished sentence.

Each process appends to a log of its own, in the order in which sentences finish. Starting and
finishing both gather all logs into one, in order.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simulmask.errors import InputError
from simulmask.files import write_whole
from simulmask.runs import folder as files
from simulmask.runs.folder import RunFolder
from simulmask.runs.identity import Identity
from simulmask.scoring.instances import Instance, parse_instances

_SCORE_FILES = files.SCORES, files.TABLE, files.SENTENCES
_RANK_LOG = re.compile(r"instances\.[1-9]\d{0,3}\.log")


@dataclass(frozen=True)
class RunWriter:
    """The log of one run. But for `append`, use it under the lock of `folder.outputs`."""

    folder: RunFolder

    def difference(self, identity: Identity) -> str | None:
        record = self.folder.record()
        return identity.difference_from(record) if "settings" in record else None

    def check(self, identity: Identity, *, overwrite: bool) -> None:
        """Refuse a folder in which this run would destroy or mix something."""
        outputs, path = self.folder.outputs, self.folder.path
        outputs.check([files.LOG, files.RECORD, files.SIMULEVAL, *_SCORE_FILES, *outputs.written()])
        if overwrite:
            return
        advice = "choose another output_dir, or add overwrite=true"
        if outputs.written() and "settings" not in self.folder.record():
            raise InputError(f"{path / min(outputs.written())} exists: {advice}")
        if difference := self.difference(identity):
            raise InputError(f"{path} was made with {difference}: {advice}")

    def successor(self, identity: Identity) -> "RunWriter":
        """The run that will overwrite this one. If an equal one was begun, it goes on."""
        outputs = self.folder.outputs
        successor = RunWriter(replace(self.folder, path=outputs.successor.path))
        successor.folder.outputs.tidy()
        if successor.difference(identity):
            outputs.discard_successor()
        return successor

    def missing(self, sentences: int) -> list[int]:
        """The indices still to be translated. Sentences that failed get another try."""
        done = {one.index for one, _ in self._lines() if one.error is None}
        return [index for index in range(sentences) if index not in done]

    def start(self, record: Mapping[str, Any]) -> None:
        """More is to come, so failures and scores go."""
        self._gather(record, is_finished=False)

    def finish(self, changes: Mapping[str, Any]) -> None:
        self._gather({**self.folder.record(), **changes}, is_finished=True)

    def append(self, instances: Iterable[Instance], rank: int = 0) -> None:
        hidden = self.folder.outputs.hidden
        log = hidden / f"instances.{rank}.log" if rank else self.folder.path / files.LOG
        with log.open("a", encoding="utf-8", buffering=1) as file:
            for instance in instances:
                file.write(f"{instance.to_json()}\n")

    def _gather(self, record: Mapping[str, Any], *, is_finished: bool) -> None:
        lines = {one.index: line for one, line in self._lines() if is_finished or not one.error}
        others = self._rank_logs()
        with self.folder.outputs.drafting(removing=() if is_finished else _SCORE_FILES) as draft:
            write_whole(draft / files.LOG, (lines[index] for index in sorted(lines)))
            files.write_record(draft, record)
        for log in others:
            log.unlink()

    def _rank_logs(self) -> list[Path]:
        hidden = self.folder.outputs.hidden
        return [*hidden.glob("instances.*.log"), *self._released_rank_logs()]

    def _released_rank_logs(self) -> Iterator[Path]:
        """0.1.0 kept them beside the log. They hold only sentences that the log lacks."""
        record = self.folder.record()
        if "settings" not in record or "digests" in record:
            return
        lacking = set(range(record["sentences"]))
        lacking -= {one.index for one, _ in _whole_lines(self.folder.path / files.LOG)}
        for log in sorted(self.folder.path.iterdir()):
            if _RANK_LOG.fullmatch(log.name) and not self.folder.outputs.is_input(log):
                with suppress(InputError):
                    if lacking >= (own := {one.index for one, _ in _whole_lines(log)}) and own:
                        lacking -= own
                        yield log

    def _lines(self) -> Iterator[tuple[Instance, str]]:
        for log in (self.folder.path / files.LOG, *self._rank_logs()):
            yield from _whole_lines(log)


def _whole_lines(log: Path) -> Iterator[tuple[Instance, str]]:
    if not log.is_file():
        return
    with log.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, start=1):
            if line.endswith("\n"):  # or it was torn by a kill or a full disk
                yield from ((one, line) for one in parse_instances([line], log, number))
