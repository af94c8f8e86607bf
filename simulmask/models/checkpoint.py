"""simulmask.json: how a fine-tuned model was trained, and so how it must be run."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from simulmask.data.files import read_text, write_json
from simulmask.errors import InputError, first_line
from simulmask.text.prompt import PromptText, Wording

RECORD_FILE = "simulmask.json"
RUN_FILE = "training.json"  # there from the start of a run; the record comes at its end
FORMAT_VERSION = 1
OVERRIDABLE = ("source_lang", "target_lang", "prompt", "positions", "position_offset")


@dataclass(frozen=True)
class TrainingRecord:
    method: str
    cache: str  # the mode that the method trains for
    source_lang: str
    target_lang: str
    wording: Wording  # as asked for
    prompt: PromptText  # as rendered; chat templates may hold today's date
    prompt_ids: list[int]  # to notice another tokenizer
    positions: str
    position_offset: int | None
    source_sees_target: bool
    load_in_4bit: bool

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
        try:
            fields = json.loads(read_text(path))
            if fields.pop("format_version") > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer simulmask: upgrade to read it")
            fields["wording"] = Wording(**fields["wording"])
            fields["prompt"] = PromptText(**fields["prompt"])
            return cls(**fields)
        except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {first_line(error)}") from error
