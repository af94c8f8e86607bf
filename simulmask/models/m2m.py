"""M2M-100 and NLLB."""

import re
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from simulmask.errors import InputError
from simulmask.models.encoder_decoder import EncoderDecoder
from simulmask.models.family import Request
from simulmask.text.languages import Language
from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary

_NLLB_MARK = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


class M2M(EncoderDecoder):
    def frame(self, config: PreTrainedConfig, vocabulary: Vocabulary, request: Request) -> Prompt:
        tokenizer = vocabulary.tokenizer
        marks: dict[str, int] = getattr(tokenizer, "lang_code_to_id", None) or {
            piece: token
            for piece, token in tokenizer.get_added_vocab().items()
            if _NLLB_MARK.fullmatch(piece)
        }

        def mark(language: Language) -> int:
            if (code := language.match(marks)) is None:
                raise InputError(f"this model does not know {language.name} ({language.code})")
            return marks[code]

        return Prompt(
            prefix=(mark(request.source),),
            separator=(config.decoder_start_token_id, mark(request.target)),
            source_end=(config.eos_token_id,),
        )

    def position_embeddings(self, stack: nn.Module, ids: Tensor, places: Tensor) -> Tensor:
        table: Any = stack.get_submodule("embed_positions")
        padding = table.padding_idx
        return table.weights[torch.where(ids == padding, padding, places + padding + 1)]
