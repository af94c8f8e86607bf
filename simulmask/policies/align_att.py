"""AlignAtt."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from simulmask.errors import InputError, require_count
from simulmask.policies.adaptive import Adaptive
from simulmask.policies.base import Draft, Progress


@dataclass
class AlignAtt(Adaptive):
    """Stop writing when the attention rests on one of the newest `words` source words."""

    words: int = 1
    layer: int | None = None  # None: two thirds of the way up

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("words", self.words)
        if self.layer is not None:
            require_count("layer", self.layer, least=0)

    def attention_layer(self, layers: int) -> int:
        if self.layer is None:
            return (2 * layers - 1) // 3
        if self.layer >= layers:
            raise InputError(f"policy.layer must be below this model's {layers} layers")
        return self.layer

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        newest = progress.words_read - self.words
        return tuple(takewhile(lambda chunk: (chunk.attended_word or 0) < newest, drafts[0]))
