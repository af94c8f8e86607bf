"""A decoding step of a Llama-like model that leaves out the stock layers' Python."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor

from simulmask.attention.cache import KeyValues
from simulmask.attention.packing import Packing
from simulmask.attention.tile import LayerOptions, TileAttention
from simulmask.models.rotary import Ropes
from simulmask.models.runner import StepOutput
from simulmask.native.attention import suits, tile_record
from simulmask.native.layers import Layer, LayerInputs, Layers
from simulmask.native.linear import Linear

# Worth a try: admission still checks each against its stock logits.
LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3", "smollm3", "granite", "granitemoehybrid")


class WholeStep:
    """The embeddings, the last norm and the head are the model's own; C does all in between."""

    def __init__(self, model: Any, layers: Layers, windows: Sequence[int | None]) -> None:
        self._model, self._layers, self._windows = model, layers, windows
        self._has_rope = any(layer.has_rope for layer in layers.layers)
        left_out = model, model.model, model.model.norm, *model.model.layers.modules()
        self._hooks = [
            hooks
            for module in left_out
            for hooks in (module._forward_hooks, module._forward_pre_hooks)
        ]

    @classmethod
    def of(cls, model: Any, ropes: Ropes, options: Mapping[int, LayerOptions]) -> Self | None:
        """None unless C has every linear layer. `options` are those of each attention layer."""
        windows = list({layer.window: None for layer in options.values()})
        stack, layers = model.model, []
        for index, block in enumerate(stack.layers):
            own = options[index]
            if not (layer := _layer(block, own.scale, index in ropes, windows.index(own.window))):
                return None
            layers.append(layer)
        dim, residual_scale = block.self_attn.head_dim, getattr(block, "residual_multiplier", 1)
        native = Layers.of(layers, dim, stack.norm.variance_epsilon, residual_scale)
        return cls(model, native, windows) if native else None

    def takes(self, packing: Packing) -> bool:
        """A hook on a layer must be called, so then the stock layers run."""
        return suits(packing.widest) and not any(self._hooks)

    def __call__(
        self,
        packing: Packing,
        positions: Tensor,
        tiles: Sequence[TileAttention],
        key_values: KeyValues,
        hidden_layers: Collection[int],
    ) -> StepOutput:
        model, stack, native = self._model, self._model.model, self._layers
        hidden = stack.embed_tokens(packing.ids[None])[0] * getattr(
            stack, "embedding_multiplier", 1
        )
        count, sample = len(native.layers), hidden.new_empty(0, native.kv_heads, native.dim)
        given = LayerInputs(
            [self._tile_records(packing, tiles, window) for window in self._windows],
            packing.blocks,
            [side for layer in range(count) for side in key_values.of(layer, sample, sample)],
            *(self._rotations(packing, positions, tiles) if self._has_rope else (None, None)),
        )
        states = {}
        for first, end in pairwise(sorted({0, *hidden_layers, count})):
            states[first] = hidden.index_select(0, packing.wanted)
            native(hidden, first, end, given)
        states[count] = stack.norm(hidden.index_select(0, packing.wanted))
        logits = model.lm_head(states[count][None])[0]
        if (scaling := getattr(model.config, "logits_scaling", 1)) != 1:
            logits /= scaling
        return StepOutput(logits, {layer: states[layer] for layer in hidden_layers})

    def _tile_records(
        self, packing: Packing, tiles: Sequence[TileAttention], window: int | None
    ) -> list[bytes]:
        return [
            tile_record(
                *(tile.rows, tile.counts, tile.blocks, attention.mask(window)),
                attention.rotation.keys if attention.rotation else None,
            )
            for tile, attention in zip(packing.tiles, tiles, strict=True)
        ]

    def _rotations(
        self, packing: Packing, positions: Tensor, tiles: Sequence[TileAttention]
    ) -> tuple[Tensor, Tensor | None]:
        rotary, half = self._model.model.rotary_emb, self._layers.dim // 2
        cos, sin = rotary(torch.empty(0, dtype=torch.float32), positions[None])
        rope = torch.cat([cos[0, :, :half], sin[0, :, :half]], 1)
        if not (steps := [tile.rotation.steps for tile in tiles if tile.rotation]):
            return rope, None
        angles = packing.per_token(steps)[:, None] * rotary.inv_freq.float()
        return rope, torch.cat([angles.cos(), angles.sin()], 1)


def _layer(block: Any, scale: float, has_rope: bool, masks: int) -> Layer | None:
    attention = block.self_attn
    if hasattr(block, "shared_mlp"):
        mlp = block.shared_mlp.input_linear, block.shared_mlp.output_linear
    else:
        mlp = block.mlp.gate_proj, block.mlp.down_proj
    parts = attention.q_proj, attention.o_proj, *mlp
    linears: list[Any] = [getattr(part, "kernel", None) for part in parts]
    is_own = [isinstance(kernel, Linear) for kernel in linears]
    if not all(is_own) or any("forward" in vars(module) for module in (block, attention)):
        return None
    per_head = (getattr(attention, name, None) for name in ("q_norm", "k_norm"))
    norms: list[Any] = [block.input_layernorm, block.post_attention_layernorm, *per_head]
    weights: list[Any] = [norm and norm.weight for norm in norms]
    return Layer._make([*linears, *weights, scale, has_rope, masks])
