"""M2M-100, NLLB and mBART, which are told their languages by a token each."""

import re
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from simulmask.errors import InputError
from simulmask.models.encoder_decoder import EncoderDecoder
from simulmask.models.family import Task
from simulmask.text.languages import Language
from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary

_MARK = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}")
_MBART_REGION = re.compile(r"_[A-Z]{2}$")  # often made up, as in en_XX


class M2M(EncoderDecoder):
    def frame(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Prompt:
        tokenizer = vocabulary.tokenizer
        marks: dict[str, int] = getattr(tokenizer, "lang_code_to_id", None) or {
            piece: token
            for piece, token in tokenizer.get_added_vocab().items()
            if _MARK.fullmatch(piece)
        }
        marks = {_MBART_REGION.sub("", code): token for code, token in marks.items()}

        def mark(language: Language) -> int:
            if (code := language.match(marks)) is None:
                raise InputError(f"this model does not know {language.name} ({language.code})")
            return marks[code]

        source, target = mark(task.source), mark(task.target)
        start = getattr(config, "decoder_start_token_id", None)
        if start is None or start in marks.values():  # mBART-25 has its marks elsewhere
            return Prompt((), (target,), (config.eos_token_id, source))
        return Prompt((source,), (start, target), (config.eos_token_id,))

    def position_embeddings(self, stack: nn.Module, ids: Tensor, places: Tensor) -> Tensor:
        table: Any = stack.get_submodule("embed_positions")
        padding = table.padding_idx
        return table.weights[torch.where(ids == padding, padding, places + padding + 1)]
