"""The settings of everything that translates."""

from typing import Any

from simulmask.config.logits import Logits
from simulmask.config.speech import SpeechOptions
from simulmask.config.task import TaskConfig
from simulmask.declaring import REQUIRED, Config, setting
from simulmask.errors import InputError
from simulmask.text.stop_criteria import DEFAULT_CHUNK_TOKENS


class OutputOptions(Config):
    """Each sentence may have its own."""

    stop_tokens: list[int | str] = setting(list, "more tokens that end a sentence, by id or text")
    max_chunk_tokens: int = setting(DEFAULT_CHUNK_TOKENS, "a longer word comes in parts", least=1)
    max_target_tokens: int | None = setting(None, "a cap; null: the model's room", least=1)
    tail: int | None = setting(None, "also show the draft, less so many tokens", least=0)
    about: str | None = setting(None, "a standing text for the prompt, such as a talk's abstract")
    protect: bool = setting(True, "guards against lost and invented text")


class EngineOptions(Config):
    batch_size: int = setting(64, "the most sentences in a step", free=True, least=1)
    max_cache_tokens: int | None = setting(None, "a budget for the KV cache", free=True, least=1)
    cuda_graphs: bool = setting(False, "replay steps as CUDA graphs", free=True)


class DecodingConfig(EngineOptions, OutputOptions, TaskConfig):
    cache: str = setting("auto", "auto: as it was trained", among=("auto", "keep", "recompute"))
    search: Any = setting(REQUIRED)
    logits: Logits = setting(Logits)
    segment: Any = setting(None, "null: lines for text; auto for subtitles, speech and the server")
    recogniser: Any = setting(None, "null: Parakeet or Whisper; see speech.model")
    speech: SpeechOptions = setting(SpeechOptions)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model.url and (self.max_cache_tokens or self.cuda_graphs):
            raise InputError("max_cache_tokens and cuda_graphs have no effect with model.url")
