"""Marian (OPUS-MT)."""

import re

from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.errors import InputError
from simulmask.models.encoder_decoder import EncoderDecoder
from simulmask.models.family import Task
from simulmask.text.languages import Language, names_one_language
from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary

_TARGET_MARK = re.compile(r">>(.+)<<")


class Marian(EncoderDecoder):
    def frame(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Prompt:
        tokenizer = vocabulary.tokenizer
        if getattr(tokenizer, "separate_vocabs", False):
            raise InputError("marian models with two separate vocabularies are not supported")
        marks = {
            match[1]: token
            for piece, token in tokenizer.get_vocab().items()
            if (match := _TARGET_MARK.fullmatch(piece))
        }
        # A bare `cmn` or `zho` leaves the script open, and `por` the country.
        variety = task.target.match_variety(marks) if task.edition > 2 else None
        mark = variety or task.target.match(marks)
        knows_target = mark if marks else _fits(task.target, tokenizer, "target_lang")
        if not (knows_target and _fits(task.source, tokenizer, "source_lang")):
            pair = f"{task.source.base_code}-{task.target.base_code}"
            raise InputError(
                f"this model does not translate {pair}; try model.name=Helsinki-NLP/opus-mt-{pair}"
            )
        prefix = (marks[mark],) if mark else ()
        return Prompt(prefix, (config.decoder_start_token_id,), vocabulary.frame()[1])

    def position_embeddings(self, stack: nn.Module, ids: Tensor, places: Tensor) -> Tensor:
        return stack.get_parameter("embed_positions.weight")[places]

    def logits(self, model: PreTrainedModel, hidden: Tensor) -> Tensor:
        return super().logits(model, hidden) + model.get_buffer("final_logits_bias")


def _fits(language: Language, tokenizer: object, side: str) -> bool:
    """Some models name a whole group of languages, which cannot be checked."""
    code = getattr(tokenizer, side, None)
    return not (code and names_one_language(code)) or (
        Language.from_code(code).base_code == language.base_code
    )
