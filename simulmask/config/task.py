"""The settings of a model and of what it is asked, for every command that loads one."""

import os
import re
from typing import Any, Self

from simulmask.declaring import REQUIRED, Config, OneOrMore, setting
from simulmask.errors import InputError
from simulmask.text.languages import Language
from simulmask.text.prompt import Wording

_URL = re.compile(r"(?i)https?://[^\s@?#]+")


class PromptConfig(Config, prefix="prompt."):
    """A `Wording` as it is typed: with `\\n` for a line break, and perhaps a file of examples."""

    template: str | None = setting(None, "the prompt, with {source}; in a chat, the user's turn")
    system: str | None = setting(None, "the system message")
    chat: bool | None = setting(None, "whether to use the tokenizer's chat template")
    add_bos: bool | None = setting(None, "whether the prompt opens with the BOS token")
    answer: str | None = setting(None, "the forced start of the answer, no part of the output")
    examples: str | list[Any] | None = setting(None, "[source, target] pairs, or a file of them")
    stop: OneOrMore = setting(None, "texts that end the sentence")
    chat_args: dict[str, Any] = setting(dict, "variables for the chat template")
    part_args: dict[str, Any] = setting(dict, "more keys that the chat template wants in a turn")

    @classmethod
    def of(cls, wording: Wording) -> Self:
        return cls(**{name: value for name, value in vars(wording).items() if value is not None})


class PresetConfig(Config, prefix="model.preset."):
    """Defaults that hold only while `model.name` is still `name`."""

    name: str | None = setting()
    source_lang: str | None = setting()
    target_lang: str | None = setting()
    prompt: PromptConfig = setting(PromptConfig)
    cache: str | None = setting()
    positions: str | None = setting()


class ModelConfig(Config, prefix="model."):
    name: str = setting("${.preset.name}", "a hub id or a folder")
    dtype: str = setting("auto", "auto: bfloat16 where the hardware has it, else float32")
    weights: str = setting("auto", "for decoding: stock, packed, int8, 4bit or 8bit")
    device_map: Any = setting(None, "spreads the model over devices, for decoding", free=True)
    trust_remote_code: bool = setting(False, "lets the model's files run code of their own")
    ignore_checkpoint: bool = setting(False, "drops all that a checkpoint has recorded")
    override: list[str] = setting(list, "settings that may contradict a checkpoint", free=True)
    url: str | None = setting(None, "an OpenAI-compatible server that has its weights", free=True)
    served_name: str | None = setting(None, "the model's name on that server", free=True)
    requests: int = setting(16, "the most requests in flight", free=True, least=1, most=1024)
    timeout: float = setting(120.0, "seconds for each request", free=True, above=0)
    preset: PresetConfig = setting(PresetConfig, free=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if _URL.match(self.name):
            raise InputError("a server goes in model.url, beside the model.name of its tokenizer")
        if self.url is not None and not _URL.fullmatch(self.url):  # a key in it would be stored
            raise InputError("model.url must be as http://host:8000/v1, with no password or query")
        remote, local = ("served_name", "requests", "timeout"), ("dtype", "weights", "device_map")
        for name in local if self.url else remote:
            if getattr(self, name) != getattr(ModelConfig, name):
                raise InputError(
                    f"model.{name} has no effect {'with' if self.url else 'without'} model.url"
                )

    @property
    def path(self) -> str:
        return os.path.expanduser(self.name)

    @property
    def card_options(self) -> dict[str, Any]:
        """The keywords of `ModelCard.load`."""
        names = "trust_remote_code", "ignore_checkpoint", "override"
        return {name: getattr(self, name) for name in names}


class LanguageOptions(Config):
    source_lang: str | None = setting(None, "a code or name; null: the model's, a file's, or en")
    target_lang: str | None = setting(None, "a code or name; null: the model's")

    def __post_init__(self) -> None:
        super().__post_init__()
        for code in filter(None, (self.source_lang, self.target_lang)):
            Language.from_code(code)


class TaskConfig(LanguageOptions):
    """A part such as `policy` is the object itself, or a mapping with its `_target_`."""

    model: ModelConfig = setting(ModelConfig)
    prompt: PromptConfig = setting(PromptConfig)
    fields: dict[str, Any] = setting(dict, "text for the names in braces that the prompt holds")
    policy: Any = setting(REQUIRED)
    positions: str | None = setting(None, "the scheme for a kept cache; null: what suits the model")
    position_offset: int | None = setting(None, "the target's first position under group", least=1)
    device: str = setting("auto", "auto: CUDA if there is one, else the CPU", free=True)

    @property
    def setup_keywords(self) -> dict[str, Any]:
        """Those that `Setup.resolve` takes as they are."""
        names = "source_lang", "target_lang", "fields", "positions", "position_offset"
        return {name: getattr(self, name) for name in names}
