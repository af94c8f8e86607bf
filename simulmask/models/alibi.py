"""Falcon and Bloom.

Neither passes keyword arguments down to its attention, and both build ALiBi for one unbroken
sequence. So each attention module gets a short `forward` that keeps its own projections and
attends through the step's attention, for as long as the model is taken over.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.step import StepAttention
from simulmask.attention.tile import LayerOptions
from simulmask.models.causal import ROTARY_SCHEMES, Causal, PackedModel
from simulmask.models.rotary import LoneToken, Ropes

ALIBI_SCHEMES = ("alibi", "alibi_unmodified", "arrival")


class Bloom(Causal):
    def schemes(self, config: PreTrainedConfig) -> tuple[str, ...]:
        return ALIBI_SCHEMES

    def packed(self, model: PreTrainedModel) -> PackedModel:
        return _Adapted(model, self.ropes, _bloom_attention, _slopes(model))


class Falcon(Causal):
    stock_attention = "sdpa"  # the eager one adds ALiBi twice

    def stock_caveat(self, config: PreTrainedConfig) -> str | None:
        return "stock Falcon rounds its ALiBi bias to bfloat16" if config.alibi else None

    def schemes(self, config: PreTrainedConfig) -> tuple[str, ...]:
        return ALIBI_SCHEMES if config.alibi else ROTARY_SCHEMES

    def packed(self, model: PreTrainedModel) -> PackedModel:
        # Falcon scales the bias along with the scores.
        slopes = _slopes(model) * model.config.head_dim**-0.5 if model.config.alibi else None
        return _Adapted(model, self.ropes, _falcon_attention, slopes)


class _Adapted(PackedModel):
    def __init__(
        self, model: PreTrainedModel, ropes: Ropes, attention: Any, slopes: Tensor | None
    ) -> None:
        super().__init__(model, ropes)
        body: Any = model.base_model
        # Falcon would fold a bias, rounded to bfloat16, into a mask.
        self.takeover.changes.append((body, "use_alibi", False))
        for module in (block.self_attention for block in body.h):
            # With a device map, `forward` is accelerate's, which first fetches the weights.
            name = "_old_forward" if hasattr(module, "_old_forward") else "forward"
            self.takeover.changes.append((module, name, partial(attention, self, module)))
        if slopes is not None:
            self.bias = partial(_alibi, slopes.to(self.device))

    def _hand_over(self, attention: StepAttention | LoneToken) -> dict[str, Any]:
        self._attention = attention  # it outlasts the pass, for gradient checkpointing
        return {}

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """[tokens, heads, dim] each -> [1, tokens, width]"""
        rate = module.attention_dropout  # a number or an nn.Dropout, by model and version
        rate = getattr(rate, "p", rate) if module.training else 0.0
        layer = LayerOptions(module.layer_idx, module.head_dim**-0.5, dropout=rate)
        return module.dense(self._attention.attend(query, key, value, layer).flatten(1)[None])


def _slopes(model: PreTrainedModel) -> Tensor:
    from transformers.models.bloom.modeling_bloom import build_alibi_tensor

    bias = build_alibi_tensor(torch.ones(1, 2), model.config.num_attention_heads, torch.float32)
    return bias[:, 0, 1]  # one step from the start


def _alibi(slopes: Tensor, distances: Tensor) -> Tensor:
    return -slopes.to(distances.device)[:, None, None] * distances[:, None]


def _bloom_attention(
    packed: _Adapted, module: Any, hidden_states: Tensor, residual: Tensor, **_unused: Any
) -> tuple[Tensor, None]:
    fused = module.query_key_value(hidden_states)[0].unflatten(1, (-1, 3, module.head_dim))
    output = packed.attend(module, *fused.unbind(2))
    return residual + dropout(output, module.hidden_dropout, module.training), None


def _falcon_attention(
    packed: _Adapted,
    module: Any,
    hidden_states: Tensor,
    position_embeddings: tuple[Tensor, Tensor],
    **_unused: Any,
) -> tuple[Tensor, None]:
    from transformers.models.falcon.modeling_falcon import apply_rotary_pos_emb

    # In all three of Falcon's layouts, each key and value follows the queries that share it.
    config = module.config
    if config.new_decoder_architecture:
        groups = config.num_kv_heads
    else:
        groups = 1 if config.multi_query else config.num_attention_heads
    fused = module.query_key_value(hidden_states)[0].unflatten(1, (groups, -1, module.head_dim))
    query, key, value = fused[:, :, :-2].flatten(1, 2), fused[:, :, -2], fused[:, :, -1]
    if not config.alibi:
        cos, sin = position_embeddings
        query, key = apply_rotary_pos_emb(query, key, cos[0], sin[0])
    return packed.attend(module, query, key, value), None
