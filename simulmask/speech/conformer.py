"""A conformer encoder with its cache kept: only a recording's newest frames are encoded again.

The stock modules do the work, but for the two through which frames meet: attention, and the
depthwise convolution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import glu, pad, scaled_dot_product_attention


@dataclass
class ConformerCache:
    """What later frames need of one recording's settled ones, by layer."""

    keys_values: dict[int, Tensor] = field(default_factory=dict)  # [2, heads, frames, head width]
    convolved: dict[int, Tensor] = field(default_factory=dict)  # [a kernel's reach, width]


class Piece(NamedTuple):
    """A recording's part in a step."""

    cache: ConformerCache
    frames: Tensor  # [frames, width]: all after the settled ones
    settling: int  # so many of them go into the cache


class CachedConformer:
    """Takes a stock encoder over, and leaves it with linear layers that can all be packed.

    Args:
        kept: how many settled frames are attended to.
        longest: the most frames of a piece.
        chunk: if given, a frame attends only to its chunk of so many, and to `kept` before that.
            A piece must then begin with a chunk.
    """

    @torch.no_grad()
    def __init__(self, encoder: Any, kept: int, longest: int, chunk: int | None = None) -> None:
        self._chunk = chunk
        self._encoder, self._kept, self._farthest = encoder, kept, kept + longest - 1
        distances = encoder.encode_positions(
            encoder.subsampling.linear.bias.new_empty(1, kept + longest)
        )
        distances = distances[0, : kept + 2 * longest - 1]  # from the farthest back, to ahead
        self._positions = []  # [heads, head width, distances]
        for layer in encoder.layers:
            attention, conv = layer.self_attn, layer.conv
            projected = attention.relative_k_proj(distances).unflatten(1, (-1, attention.head_dim))
            self._positions.append(projected.transpose(0, 1).contiguous().mT * attention.scaling)
            del attention.relative_k_proj
            conv.pointwise_conv1 = _as_linear(conv.pointwise_conv1)
            conv.pointwise_conv2 = _as_linear(conv.pointwise_conv2)

    def embed(self, features: Tensor) -> Tensor:
        """[mel frames, bins] -> [frames, width]. The first frames lack what came before."""
        like = self._positions[0]
        return self._encoder.subsampling(features[None].to(like))[0] * self._encoder.input_scale

    def encode(self, pieces: Sequence[Piece]) -> Sequence[Tensor]:
        """All pieces share each matrix product, unpadded."""
        sizes = [len(piece.frames) for piece in pieces]
        states = torch.cat([piece.frames for piece in pieces])
        for index, layer in enumerate(self._encoder.layers):
            attention, conv = layer.self_attn, layer.conv
            states = states.add(layer.feed_forward1(layer.norm_feed_forward1(states)), alpha=0.5)

            normed = layer.norm_self_att(states)
            projections = attention.q_proj, attention.k_proj, attention.v_proj
            parts = zip(
                pieces, *(project(normed).split(sizes) for project in projections), strict=True
            )
            states += attention.o_proj(torch.cat([self._attend(index, *part) for part in parts]))

            gated = glu(conv.pointwise_conv1(layer.norm_conv(states))).split(sizes)
            mixed = [self._convolve(index, *part) for part in zip(pieces, gated, strict=True)]
            states += conv.pointwise_conv2(conv.activation(conv.norm(torch.cat(mixed))))

            states = states.add(layer.feed_forward2(layer.norm_feed_forward2(states)), alpha=0.5)
            states = layer.norm_out(states)
        return states.split(sizes)

    def _attend(self, index: int, piece: Piece, *projected: Tensor) -> Tensor:
        attention, cache = self._encoder.layers[index].self_attn, piece.cache.keys_values
        queries, *new = (
            part.unflatten(1, (-1, attention.head_dim)).transpose(0, 1) for part in projected
        )
        seen = torch.stack(new)
        seen = torch.cat([cache[index], seen], 2) if index in cache else seen
        count, total = len(piece.frames), seen.shape[2]
        settled = total - count + piece.settling
        cache[index] = seen[:, :, max(settled - self._kept, 0) : settled]

        first = self._farthest - (total - 1)
        positions = self._positions[index][..., first : first + total + count - 1]
        by_distance = (queries + attention.bias_v[:, None]) @ positions
        # Each query's row begins one distance sooner than that of the one before.
        strides = by_distance.stride(0), by_distance.stride(1) - 1, 1
        by_key = by_distance.as_strided((len(queries), count, total), strides, count - 1)
        if self._chunk:
            keys = torch.arange(count - total, count, device=by_key.device)
            into_chunk = keys - keys[-count:, None] // self._chunk * self._chunk
            by_key = by_key.masked_fill(
                (into_chunk < -self._kept) | (into_chunk >= self._chunk), -inf
            )
        queries = queries + attention.bias_u[:, None]
        outputs = scaled_dot_product_attention(
            queries[None], seen[:1], seen[1:], by_key[None], enable_gqa=True
        )
        return outputs[0].transpose(0, 1).flatten(1)

    def _convolve(self, index: int, piece: Piece, inputs: Tensor) -> Tensor:
        conv, cache = self._encoder.layers[index].conv, piece.cache.convolved
        depthwise = conv.depthwise_conv
        reach = getattr(depthwise, "left_pad", conv.padding)  # a causal one only looks back
        padded = pad(inputs, (0, 0, reach, 2 * conv.padding - reach))
        if index in cache:
            padded[:reach] = cache[index]
        cache[index] = padded[piece.settling : piece.settling + reach]
        taps = depthwise.weight[:, 0].T.contiguous()  # [kernel, width]
        outputs = (padded.unfold(0, len(taps), 1).mT * taps).sum(1)
        return outputs if depthwise.bias is None else outputs + depthwise.bias


def _as_linear(pointwise: nn.Conv1d) -> nn.Linear:
    linear = nn.Linear(pointwise.in_channels, pointwise.out_channels, device="meta")
    linear.weight = nn.Parameter(pointwise.weight[..., 0])
    linear.register_parameter("bias", pointwise.bias)  # type: ignore[arg-type]
    return linear
