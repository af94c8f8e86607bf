"""Finding the runs of a report, and reading them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from simulmask.errors import InputError
from simulmask.runs.folder import LOG, RunFolder
from simulmask.runs.foreign_logs import written_sample
from simulmask.runs.outputs import HIDDEN
from simulmask.runs.run import Run
from simulmask.scoring.options import ScoringOptions
from simulmask.text.languages import Language, language_by_script
from simulmask.warning import warn


@dataclass(frozen=True)
class Finder:
    targets: Sequence[Language]  # of other systems' logs
    options: ScoringOptions

    def read(self, given: Sequence[Run | str | Path]) -> list[Run]:
        """The runs, each once. Those that cannot be scored are left out, with a warning."""
        runs = {run.path.resolve(): run for run in given if isinstance(run, Run)}
        found = (self._folders(name) for name in given if not isinstance(name, Run))
        folders = {folder.path.resolve(): folder for folder in chain(*found)}
        problems = []
        for path in (path for path in folders if path not in runs):
            try:
                runs[path] = self._load(folders[path])
            except InputError as error:
                problems.append(str(error))
        if not runs:
            raise InputError(problems[0])
        for problem in problems:
            warn(f"Left out: {problem}")
        if self.options.references and not any(run.took_references for run in runs.values()):
            warn("data.reference has no effect: it applies to logs that lack references")
        if self.options.resegment and not any(run.scores["documents"] for run in runs.values()):
            warn("resegment has no effect: no run has a talk to cut")
        return list(runs.values())

    def _folders(self, name: str | Path) -> Iterator[RunFolder]:
        root = RunFolder.at(name, self.options)
        if root.other_log:
            yield root
            return
        if not root.path.is_dir():
            raise InputError(f"{root.path} is not a folder")
        if not (logs := sorted(log for log in root.path.rglob(LOG) if HIDDEN not in log.parts)):
            raise InputError(f"there is no {LOG} in or under {root.path}")
        yield from (RunFolder.at(log, self.options) for log in logs)

    def _load(self, folder: RunFolder) -> Run:
        """One language cannot be true of logs in several scripts."""
        folder.check_record(record := folder.record())
        target = next(iter(self.targets), None)
        if target and "target_lang" not in record:
            with suppress(InputError):  # loading names the damage
                target = language_by_script(written_sample(folder.log), self.targets)
            if not target:
                warn(f"target_lang is not applied to {folder.log}: it is in another script")
        return folder.load(target.code if target else None)
