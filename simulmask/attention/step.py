"""A step's attention, and the function through which stock models reach it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AttentionInterface

from simulmask.attention.packing import Packing, Tile
from simulmask.attention.tile import LayerOptions, TileAttention
from simulmask.native.attention import Attention

IMPLEMENTATION = "simulmask"
# Takes the blocks, the number of the call, and the new keys and values; gives those of all blocks.
Store = Callable[[Tensor, int, Tensor, Tensor], Sequence[Tensor]]
# Models hand their own arguments down to attention, where stock code ignores these.
_PASSING_THROUGH = frozenset(
    {"position_ids", "cache_position", "use_cache", "logits_to_keep", "return_dict", "is_causal"}
    | {"output_attentions", "output_hidden_states", "output_router_logits", "deterministic"}
)


class Unsupported(Exception):
    """A model asks something of attention that ours does not do."""


class StepAttention:
    """Attention for one packed row, in every layer. Without a `store`, its keys are the row's own.

    No dataclass: distributed wrappers would copy one and cast the tensors inside.
    """

    def __init__(
        self,
        packing: Packing,
        tile_attention: Callable[[Tile], TileAttention],
        store: Store | None = None,
        watched_layers: Collection[int] = (),
        watched_heads: Mapping[int, list[int]] | None = None,  # by layer, where not all count
    ) -> None:
        self.weights: dict[int, Tensor] = {}  # per watched layer: [wanted rows, keys]
        self._packing, self._tile_attention, self._store = packing, tile_attention, store
        self._placed: dict[torch.device, tuple[Packing, list[TileAttention]]] = {}
        self._calls = count()  # a layer may attend twice, or be run again
        self._watched_layers, self._watched_heads = watched_layers, watched_heads or {}
        self._widest = packing.widest

    def attend(self, query: Tensor, key: Tensor, value: Tensor, layer: LayerOptions) -> Tensor:
        """All are [tokens, heads, dim], and so is the result."""
        if (device := query.device) not in self._placed:  # layers may lie on several
            packing = self._packing.to(device)
            self._placed[device] = packing, list(map(self._tile_attention, packing.tiles))
        packing, tiles = self._placed[device]
        if self._store:
            key, value = self._store(packing.blocks, next(self._calls), key, value)
        if layer.index in self._watched_layers:
            heads = self._watched_heads.get(layer.index)
            weights = [tile.mean_weights(query, key, layer, heads).flatten(0, 1) for tile in tiles]
            width = max(part.shape[1] for part in weights)
            cells = torch.cat([pad(part, (0, width - part.shape[1])) for part in weights])
            self.weights[layer.index] = cells[packing.cells[packing.wanted]]
        is_plain = not layer.dropout and all(tile.is_plain(layer) for tile in tiles)
        if is_plain and (native := Attention.of(query, key, value, self._widest)):
            for tile, attention in zip(packing.tiles, tiles, strict=True):
                native.fill(
                    tile.rows, tile.counts, tile.blocks, attention.mask(layer.window), layer.scale
                )
            return native.output
        key, value = key.contiguous(), value.contiguous()
        return packing.per_token([tile.attend(query, key, value, layer) for tile in tiles])


def _attention_function(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    step_attention: StepAttention | None = None,
    source_attention: StepAttention | None = None,
    replaced: Collection[str] = (),
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """transformers' attention signature: [batch, heads, length, dim] in, heads third out.

    The step's attention takes the place of the arguments named in `replaced`.
    """
    others["attention_mask"] = attention_mask
    for name in others.keys() - _PASSING_THROUGH:
        if others[name] is not None and name not in replaced:
            raise Unsupported(f"this model's attention takes `{name}`, which ours does not know")
    if step_attention is None:
        raise Unsupported("this model passes no arguments on to its attention")
    if source_attention is not None and not module.is_causal:
        step_attention = source_attention
    index: Any = module.layer_idx
    batch, _, length, width = query.shape
    query, key, value = (states.transpose(1, 2).flatten(0, 1) for states in (query, key, value))
    layer = LayerOptions(index, scaling or width**-0.5, sliding_window, softcap, dropout, s_aux)
    return step_attention.attend(query, key, value, layer).unflatten(0, (batch, length)), None


AttentionInterface.register(IMPLEMENTATION, _attention_function)
