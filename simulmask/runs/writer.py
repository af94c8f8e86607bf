"""Writing a run so that a kill at any moment loses no finished sentence.

Each process appends to a log of its own, in the order in which sentences finish. Starting and
finishing both gather all logs into one, in order.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from simulmask.files import write_whole
from simulmask.runs import older
from simulmask.runs.folder import FORMAT_VERSION, LOG, RECORD, SIMULEVAL, RunFolder
from simulmask.runs.score_files import SCORE_FILES
from simulmask.scoring.instances import Instance, parse_instances


@dataclass(frozen=True)
class RunWriter:
    """The log of one run. But for `append`, use it under the lock of `folder.outputs`."""

    folder: RunFolder

    def missing(self, sentences: int) -> list[int]:
        """The indices still to be translated. Sentences that failed get another try."""
        done = {instance.index for instance, _ in self._lines() if instance.error is None}
        return [index for index in range(sentences) if index not in done]

    def start(self, record: Mapping[str, Any]) -> None:
        """More is to come, so failures and scores go."""
        self._gather(record, is_finished=False)

    def finish(self, changes: Mapping[str, Any]) -> None:
        self._gather({**self.folder.record(), **changes}, is_finished=True)

    def append(self, instances: Iterable[Instance], rank: int = 0) -> None:
        hidden = self.folder.outputs.hidden
        log = hidden / f"instances.{rank}.log" if rank else self.folder.path / LOG
        with log.open("a", encoding="utf-8", buffering=1) as file:
            for instance in instances:
                file.write(f"{instance.to_json()}\n")

    def _gather(self, record: Mapping[str, Any], *, is_finished: bool) -> None:
        lines = {line.index: text for line, text in self._lines() if is_finished or not line.error}
        others = self._rank_logs()
        with self.folder.outputs.drafting(removing=() if is_finished else SCORE_FILES) as draft:
            write_whole(draft / LOG, (lines[index] for index in sorted(lines)))
            ours = {"format_version": FORMAT_VERSION, **record}
            theirs = {"source_type": record.get("source_type", "text"), "target_type": "text"}
            for name, content in {RECORD: ours, SIMULEVAL: theirs}.items():
                text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
                write_whole(draft / name, [text])
        for log in others:
            log.unlink()

    def _rank_logs(self) -> list[Path]:
        outputs = self.folder.outputs
        beside = older.rank_logs(outputs.path, self.folder.record(), _indices, outputs.is_input)
        return [*outputs.hidden.glob("instances.*.log"), *beside]

    def _lines(self) -> Iterator[tuple[Instance, str]]:
        for log in (self.folder.path / LOG, *self._rank_logs()):
            yield from _whole_lines(log)


def _whole_lines(log: Path) -> Iterator[tuple[Instance, str]]:
    if not log.is_file():
        return
    with log.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, start=1):
            if line.endswith("\n"):  # or it was torn by a kill or a full disk
                yield from ((instance, line) for instance in parse_instances([line], log, number))


def _indices(log: Path) -> set[int]:
    return {instance.index for instance, _ in _whole_lines(log)}
