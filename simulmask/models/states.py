"""A model's own cache as a value that never changes: copied into a batch, and cut out of one.

Nothing here knows an architecture. Admission finds out for which ones that is right.
"""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedConfig

_PER_TOKEN = "keys", "values"  # [batch, heads, tokens, dim]; all else has a fixed size
_LENGTH = "cumulative_length"  # how the names of a layer's counts begin


class State(NamedTuple):
    """What the model keeps of one sequence."""

    cache: Any  # None before the first token
    length: int


def joined(states: Sequence[State]) -> Any:
    """A batch's cache, for the model to change. The longest comes first; others are left-padded."""

    def join(name: str, parts: Sequence[Any]) -> Any:
        if not isinstance(first := parts[0], Tensor):
            return first
        if first.dim() == 0:
            return first.clone()
        if len(parts) > 1 and _is_per_token(name, first):
            parts = [pad(part, (0, 0, first.shape[2] - part.shape[2], 0)) for part in parts]
        return torch.cat(list(parts))

    return _mapped(join, [state.cache for state in states])


def parted(cache: Any, lengths: Sequence[int]) -> list[State]:
    """The reverse of `joined`. None of them holds on to the batch's memory."""
    if len(lengths) == 1:
        return [State(cache, lengths[0])]

    def state(line: int, length: int) -> State:
        def cut(name: str, parts: Sequence[Any]) -> Any:
            (whole,) = parts
            if name.startswith(_LENGTH):  # a layer that does not count stays at 0
                return whole - (lengths[0] - length) * (whole > 0)
            if not isinstance(whole, Tensor) or whole.dim() == 0:
                return whole
            own = whole[line : line + 1]
            return (own[:, :, -length:] if _is_per_token(name, own) else own).clone()

        return State(_mapped(cut, [cache]), length)

    return [state(line, length) for line, length in enumerate(lengths)]


def has_keys(state: State) -> bool:
    """False if it is all of a fixed size, so that a batch has no padding to mask."""
    layers = getattr(state.cache, "layers", ())
    return any(getattr(layer, "keys", None) is not None for layer in layers)


def _is_per_token(name: str, tensor: Tensor) -> bool:
    return name in _PER_TOKEN and tensor.dim() == 4


def _mapped(
    leaf: Callable[[str, Sequence[Any]], Any], caches: Sequence[Any], name: str = ""
) -> Any:
    """A new cache, built like these. `leaf` gets an attribute's name, and its value in each."""
    first = caches[0]
    if isinstance(first, dict):
        return {key: _mapped(leaf, [own[key] for own in caches], str(key)) for key in first}
    if type(first) in (list, tuple):
        return type(first)(_mapped(leaf, items, name) for items in zip(*caches, strict=True))
    is_leaf = callable(first) or isinstance(first, Tensor | PreTrainedConfig)
    if is_leaf or not hasattr(first, "__dict__"):
        return leaf(name, caches)
    twin = copy(first)
    vars(twin).update(_mapped(leaf, [vars(own) for own in caches]))
    return twin
