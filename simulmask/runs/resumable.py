"""What the folders of evaluations and of trainings share: a job goes on only in its own."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from simulmask.errors import InputError
from simulmask.runs.identity import Identity
from simulmask.runs.outputs import OutputFolder


@dataclass(frozen=True)
class ResumableFolder(ABC):
    path: Path
    inputs: Collection[Path] = ()  # of the command that writes it
    owner: ClassVar[str]  # as for an `OutputFolder`
    reserved: ClassVar[Collection[str]]  # the names that the job will write

    @property
    def outputs(self) -> OutputFolder:
        return OutputFolder(self.path, self.owner, self.inputs)

    def check(self, identity: Identity, *, overwrite: bool) -> None:
        """Refuse a folder in which this job would destroy or mix something."""
        self.outputs.check([*self.reserved, *sorted(self.outputs.written())])
        if not overwrite and (obstacle := self._obstacle(identity)):
            raise InputError(f"{obstacle}: {self._advice()}")

    def successor(self, identity: Identity) -> Self:
        """The folder of the job that will overwrite this one. An equal one that was begun stays."""
        successor = replace(self, path=self.outputs.successor.path)
        successor.outputs.tidy()
        if successor._obstacle(identity):
            self.outputs.discard_successor()
        return successor

    @abstractmethod
    def _obstacle(self, identity: Identity) -> str | None:
        """Why that job cannot go on from what is here."""

    def _advice(self) -> str:
        return "choose another output_dir, or add overwrite=true"
