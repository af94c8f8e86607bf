"""The folder of a training run: resumable states while it runs, a checkpoint once it is done."""

import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simulmask.data.files import read_text, require_writable_folder, write_json
from simulmask.data.settings import first_difference
from simulmask.errors import InputError
from simulmask.models.checkpoint import RECORD_FILE, RUN_FILE

FORMAT_VERSION = 1
_MODEL_FILES = (RECORD_FILE, "config.json", "adapter_*", "model*.safetensors*")


@dataclass(frozen=True)
class OutputFolder:
    path: Path

    def check(self, settings: Mapping[str, Any], *, overwrite: bool) -> None:
        """Refuse a folder that holds another run, or a model from elsewhere."""
        require_writable_folder(self.path)
        if overwrite:
            return
        advice = "choose another output_dir, or add overwrite=true"
        if not (self.path / RUN_FILE).exists():
            if any(self._contents()):
                raise InputError(f"{self.path} already holds a model: {advice}")
            return
        run = json.loads(read_text(self.path / RUN_FILE))
        if run["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer simulmask: upgrade to resume it")
        if difference := first_difference(run["settings"], settings):
            raise InputError(f"{self.path} was trained with {difference}: {advice}")

    @property
    def is_finished(self) -> bool:
        return (self.path / RECORD_FILE).exists()

    def latest_state(self) -> Path | None:
        """The record is written last, so a state without one was cut short."""
        whole = [state for state in self._states() if (state / RECORD_FILE).exists()]
        return max(whole, key=lambda state: int(state.name.split("-")[1]), default=None)

    def clear(self) -> None:
        self.remove_states()
        for path in list(self._contents()):
            path.unlink()

    def remove_states(self) -> None:
        for state in self._states():
            shutil.rmtree(state)

    def write_run(self, settings: Mapping[str, Any], report: Mapping[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        content = {"format_version": FORMAT_VERSION, "settings": settings, **report}
        write_json(self.path / RUN_FILE, content)

    def _states(self) -> list[Path]:
        folders = self.path.glob("checkpoint-*")
        return [one for one in folders if one.is_dir() and one.name[len("checkpoint-") :].isdigit()]

    def _contents(self) -> Iterator[Path]:
        yield from self._states()
        for pattern in _MODEL_FILES:
            yield from self.path.glob(pattern)
