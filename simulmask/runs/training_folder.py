"""The folder of a training run: resumable states while it runs, a checkpoint once it is done."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from simulmask.files import write_json
from simulmask.policies.base import DECISION_FILE
from simulmask.runs.checkpoint import RECORD_FILE, RUN_FILE, TrainingRecord, read_training
from simulmask.runs.identity import Identity
from simulmask.runs.resumable import ResumableFolder
from simulmask.runs.stored import newer_format

FORMAT_VERSION = 1
LOSS_FILE = "loss.npz"  # the weights of a loss that has some
TEACHER_FOLDER = "teacher"  # a run, whose outputs were the targets
_STATES_KEPT = 2  # the older one may be under evaluation
_STATE = re.compile(r"checkpoint-(\d+)")
# Beside a model of the other kind, any of these would be loaded in its place.
MODEL_FILES = (
    *(RECORD_FILE, RUN_FILE, "config.json", "generation_config.json", "training_args.bin"),
    *("model.safetensors", "model.safetensors.index.json"),
    *("adapter_config.json", "adapter_model.safetensors"),
)


@dataclass(frozen=True)
class TrainingFolder(ResumableFolder):
    """The Trainer saves into `outputs.draft`, and what is whole gets published from there."""

    owner = "training"
    reserved = *MODEL_FILES, DECISION_FILE, LOSS_FILE

    @property
    def is_finished(self) -> bool:
        return {RUN_FILE, RECORD_FILE} <= self.outputs.written()

    def check_room(self, tokenizer: Any, saved_steps: Collection[int]) -> None:
        """Raise now what saving would, hours later."""
        with TemporaryDirectory() as scratch:
            tokenizer.save_pretrained(scratch)
            names = [path.name for path in Path(scratch).iterdir() if path.is_file()]
        steps = {*saved_steps} - self._states().keys()
        names += [name for step in steps if (self.path / (name := f"checkpoint-{step}")).exists()]
        self.outputs.check(names)

    def latest_state(self) -> Path | None:
        """One without its record was cut short."""
        states = (self.path / f"checkpoint-{step}" for step in sorted(self._states(), reverse=True))
        return next((state for state in states if (state / RECORD_FILE).exists()), None)

    def start(self, run: Mapping[str, Any]) -> None:
        with self.outputs.drafting() as draft:
            write_json(draft / RUN_FILE, {"format_version": FORMAT_VERSION, **run})

    def publish_state(self, step: int, best: int | None, record: TrainingRecord) -> None:
        """Earlier ones are removed, but for the latest and that of the `best` step."""
        self._complete(self.outputs.draft / f"checkpoint-{step}", record)
        states = self._states()
        kept = {*sorted(saved for saved in states if saved < step)[1 - _STATES_KEPT :], best}
        self.outputs.publish(
            removing=[name for saved in states.keys() - kept for name in states[saved]]
        )

    def publish_model(self, run: Mapping[str, Any], record: TrainingRecord) -> None:
        self._complete(self.outputs.draft, record)
        write_json(self.outputs.draft / RUN_FILE, {"format_version": FORMAT_VERSION, **run})
        self.outputs.publish(removing=self.outputs.written())

    def _complete(self, saved: Path, record: TrainingRecord) -> None:
        (saved / "README.md").unlink(missing_ok=True)  # peft's blank form
        record.write(saved)

    def _states(self) -> dict[int, list[str]]:
        """The files of each, by its step."""
        states: dict[int, list[str]] = {}
        for name in self.outputs.written():
            if match := _STATE.match(name):
                states.setdefault(int(match[1]), []).append(name)
        return states

    def _obstacle(self, identity: Identity) -> str | None:
        if RUN_FILE not in self.outputs.written():
            return None
        if (run := read_training(self.path)) is None:
            return f"{self.path} was trained with settings that {RUN_FILE} no longer tells"
        if run["format_version"] > FORMAT_VERSION:
            raise newer_format(self.path)
        difference = identity.difference_from(run)
        return difference and f"{self.path} was trained with {difference}"

    def _advice(self) -> str:
        onward = f"; to go on from it, give model.name={self.path} and another output_dir"
        return super()._advice() + onward * self.is_finished
