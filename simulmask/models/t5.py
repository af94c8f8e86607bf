"""T5 and its kin."""

import re
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.errors import InputError
from simulmask.models.encoder_decoder import EncoderDecoder
from simulmask.models.family import Request
from simulmask.text.prompt import Prompt
from simulmask.text.vocabulary import Vocabulary

_TRAINED_LENGTH = 512


class T5(EncoderDecoder):
    template = "translate {source_lang} to {target_lang}: {source}"

    def decoder_layers(self, config: PreTrainedConfig) -> int:
        return int(config.num_decoder_layers)

    def frame(self, config: PreTrainedConfig, vocabulary: Vocabulary, request: Request) -> Prompt:
        tasks = " ".join(getattr(config, "task_specific_params", None) or ())
        pairs = re.findall(r"translation_(\w+)_to_(\w+)", tasks)
        asked = request.source.base_code, request.target.base_code
        if pairs and asked not in pairs and request.wording.template is None:
            raise InputError(
                f"this model translates only {', '.join(map('-'.join, pairs))}; for "
                f"{'-'.join(asked)} use model.name=facebook/nllb-200-distilled-600M, "
                "or set prompt.template if it was tuned for that pair"
            )
        return super().frame(config, vocabulary, request)

    def context_length(self, config: PreTrainedConfig) -> int:
        return getattr(config, "n_positions", _TRAINED_LENGTH)

    def position_bias(self, stack: nn.Module) -> Callable[[Tensor], Tensor]:
        attention: Any = stack.get_submodule("block.0.layer.0.SelfAttention")

        def bias(distances: Tensor) -> Tensor:
            buckets = attention._relative_position_bucket(
                -distances,
                bidirectional=not attention.is_decoder,
                num_buckets=attention.relative_attention_num_buckets,
                max_distance=attention.relative_attention_max_distance,
            )
            return attention.relative_attention_bias(buckets).permute(0, 3, 1, 2)

        return bias

    def logits(self, model: PreTrainedModel, hidden: Tensor) -> Tensor:
        if getattr(model.config, "scale_decoder_outputs", False):
            hidden = hidden * model.config.d_model**-0.5
        return super().logits(model, hidden)
