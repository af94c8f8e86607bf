"""simulmask.json: how a fine-tuned model was trained, and so how it must be run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from simulmask.files import write_json
from simulmask.runs import older
from simulmask.runs.stored import job_record, stored_json
from simulmask.text.languages import Language
from simulmask.text.prompt import PromptText, Wording

RECORD_FILE = "simulmask.json"
RUN_FILE = "training.json"  # there from the start of a run; the record comes at its end
FORMAT_VERSION = 3
UNTUNED = "untuned"  # the method of a model that is run as it was before any training here
OVERRIDABLE = ("source_lang", "target_lang", "prompt", "positions", "position_offset")


def read_training(folder: Path) -> dict[str, Any] | None:
    """The content of its `RUN_FILE`, if that is there and ours."""
    return job_record(folder / RUN_FILE)


@dataclass(frozen=True)
class TrainingRecord:
    method: str
    cache: str  # the mode that the method trains for
    source_lang: str
    target_lang: str
    wording: Wording  # as asked for
    prompt: PromptText  # as rendered
    prompt_ids: list[int]  # to notice another tokenizer
    positions: str
    position_offset: int | None
    source_sees_target: bool
    load_in_4bit: bool
    prompt_edition: int
    history: str  # how earlier sentences stand on its tape
    marks_end: bool
    marks_turns: bool
    language_pairs: Sequence[tuple[str, str]] = ()  # all that it was trained on, if several

    def languages(self, source: str | None, target: str | None) -> tuple[str, str]:
        """What is not given comes from the first of its pairs that fits."""
        given = [name and Language.from_code(name).code for name in (source, target)]
        own = self.source_lang, self.target_lang
        fitting = (
            pair
            for pair in (own, *self.language_pairs)
            if all(name in (None, code) for name, code in zip(given, pair, strict=True))
        )
        pair = next(fitting, own)
        return source or pair[0], target or pair[1]

    @property
    def summary(self) -> str:
        names = (
            "source_lang",
            "target_lang",
            "cache",
            "positions",
            "position_offset",
            "load_in_4bit",
        )
        told = [f"{name}={value}" for name in names if (value := getattr(self, name))]
        return f"{', '.join(told)} and its prompt"

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> "TrainingRecord":
        with stored_json(path, FORMAT_VERSION) as stored:
            fields = older.checkpoint_fields(stored)
            fields["wording"] = Wording(**fields["wording"])
            stop = tuple(fields["prompt"].pop("stop"))
            fields["prompt"] = PromptText(**fields["prompt"], stop=stop)
            fields["language_pairs"] = tuple(map(tuple, fields["language_pairs"]))
            return cls(**fields)
