"""All the layers of a Llama-like decoder in one call, in place of some thousand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from torch import Tensor

from simulmask.native.attention import attention_kernel
from simulmask.native.compiler import Function, address, kernel, record
from simulmask.native.linear import Linear


class Layer(NamedTuple):
    """As `layer` in layers.c."""

    query_key_value: Linear
    out: Linear
    gate_up: Linear
    down: Linear
    attention_norm: Tensor
    mlp_norm: Tensor
    query_norm: Tensor | None
    key_norm: Tensor | None
    scale: float
    has_rope: bool
    masks: int


@dataclass(frozen=True)
class LayerInputs:
    """What every layer of a step needs."""

    tiles: Sequence[Sequence[bytes]]  # per set of masks, a `tile_record` for each tile
    blocks: Tensor  # [tokens]
    cache: Sequence[Tensor]  # per layer, keys and then values
    rope: Tensor | None  # float32 [tokens, dim]: cosines, then sines
    turn: Tensor | None  # likewise, for the keys that a query meets with more rotation


class Layers:
    """A stack of layers, with their sizes checked."""

    def __init__(
        self,
        functions: tuple[Function, Function],
        layers: Sequence[Layer],
        dim: int,
        epsilon: float,
        residual_scale: float,
    ) -> None:
        (self._function, attention), self.layers, first = functions, layers, layers[0]
        self.width, self.dim, self.dtype = first.out.width, dim, first.attention_norm.dtype
        self._heads = first.out.depth // dim
        self.kv_heads = (first.query_key_value.width // dim - self._heads) // 2
        self._narrow = max(linear.depth for layer in layers for linear in layer[:4])
        self._wide = max(linear.width for layer in layers for linear in layer[:4])
        self._records = b"".join(map(self._record, layers))
        sizes = self._heads, self.kv_heads, dim, float(epsilon), float(residual_scale)
        self._model = record(attention.address, *sizes, self._records)

    @classmethod
    def of(
        cls, layers: Sequence[Layer], dim: int, epsilon: float, residual_scale: float
    ) -> "Layers | None":
        """None if torch must do it."""
        like = layers[0].attention_norm
        own, attention = kernel("layers", "snns", like), attention_kernel(like, dim)
        if not (own and attention):
            return None
        return cls((own, attention), layers, dim, epsilon, residual_scale)

    def __call__(self, hidden: Tensor, first: int, end: int, given: LayerInputs) -> None:
        """Takes hidden [tokens, width] through those layers, in place."""
        tokens, tiles = len(hidden), b"".join(part for tiles in given.tiles for part in tiles)
        assert hidden.is_contiguous()
        room = [hidden.new_empty(tokens, size) for size in (self._narrow, self._wide, self._narrow)]
        cache = record(*given.cache)
        step = record(tokens, len(given.tiles[0]), tiles, given.blocks, cache)
        step += record(given.rope, given.turn, address(hidden, self.width, self.dtype), *room)
        self._function(self._model, first, end, step)

    def _record(self, layer: Layer) -> bytes:
        width, dim, inner = self.width, self.dim, layer.down.depth
        queries, keys = self._heads * dim, self.kv_heads * dim
        shapes = [(width, queries + 2 * keys), (queries, width), (width, 2 * inner), (inner, width)]
        linears, at = layer[:4], partial(address, dtype=self.dtype)
        assert [(linear.depth, linear.width) for linear in linears] == shapes  # C checks nothing
        assert {linear.dtype for linear in linears} == {self.dtype}
        return record(
            *(linear.record for linear in linears),
            *(at(norm, width) for norm in (layer.attention_norm, layer.mlp_norm)),
            *(
                None if norm is None else at(norm, dim)
                for norm in (layer.query_norm, layer.key_norm)
            ),
            *(float(layer.scale), layer.has_rope, layer.masks),
        )
