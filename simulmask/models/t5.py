"""T5 and its kin."""

import re
from collections.abc import Callable
from typing import Any

import transformers
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.errors import InputError
from simulmask.models.encoder_decoder import EncoderDecoder
from simulmask.models.family import Task
from simulmask.text.prompt import SOURCE, Prompt
from simulmask.text.vocabulary import Vocabulary

_TRAINED_LENGTH = 512
_SCALES = "scale_decoder_outputs"
_TARGET_MARK = re.compile(r"<2([a-z]{2,3}(?:_[A-Z][A-Za-z]+)*)>")  # MADLAD's, as `<2zh_Hant>`


class T5(EncoderDecoder):
    def template(self, vocabulary: Vocabulary, task: Task) -> str:
        tokenizer, target = vocabulary.tokenizer, task.target
        has_marks = tokenizer.convert_tokens_to_ids("<2en>") not in (None, tokenizer.unk_token_id)
        if not (has_marks and task.edition > 2):
            return "translate {source_lang} to {target_lang}: {source}"
        codes = sorted(
            mark[1] for mark in map(_TARGET_MARK.fullmatch, tokenizer.get_vocab()) if mark
        )
        exact = target.code.replace("-", "_")
        if not (code := exact if exact in codes else target.match(codes)):
            raise InputError(f"this model does not know {target.name} ({target.code})")
        return f"<2{code}> {SOURCE}"

    def decoder_layers(self, config: PreTrainedConfig) -> int:
        return int(config.num_decoder_layers)

    def frame(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Prompt:
        tasks = " ".join(getattr(config, "task_specific_params", None) or ())
        pairs = re.findall(r"translation_(\w+)_to_(\w+)", tasks)
        asked = task.source.base_code, task.target.base_code
        if pairs and asked not in pairs and task.wording.template is None:
            raise InputError(
                f"this model translates only {', '.join(map('-'.join, pairs))}; for "
                f"{'-'.join(asked)} use model.name=facebook/nllb-200-distilled-600M, "
                "or set prompt.template if it was tuned for that pair"
            )
        return super().frame(config, vocabulary, task)

    def check_weights(self, model: PreTrainedModel) -> None:
        """transformers 5.17 mishandles an output layer that is not the embeddings.

        Where the files lack `shared`, as MADLAD's do, it takes that layer for one stack's
        embeddings. And it scales umT5's logits as if they were tied.
        """
        if (head := getattr(model.get_output_embeddings(), "weight", None)) is None:
            return
        stacks = model.get_encoder(), model.get_decoder()
        tied = [stack.get_input_embeddings().weight is head for stack in stacks]
        is_scaled = model.config.model_type == "umt5" and not hasattr(model.config, _SCALES)
        if not all(tied) and (any(tied) or is_scaled):
            raise InputError(
                f"transformers {transformers.__version__} loads this model's output layer "
                "wrongly: pip install 'transformers>=5.27'"
            )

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
        if getattr(model.config, _SCALES, False):
            hidden = hidden * model.config.d_model**-0.5
        return super().logits(model, hidden)
