"""A search that writes given targets, for checks and benchmarks."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from simulmask.decoding.search import Search
from simulmask.decoding.stream import Stream
from simulmask.text.units import clean


class Forced(Search):
    """`targets` maps each source sentence to its token ids, the end token included."""

    def __init__(self, targets: Mapping[str, Sequence[int]]) -> None:
        self._targets = {clean(source): ids for source, ids in targets.items()}

    def choose(self, logits: Tensor, streams: Sequence[Stream]) -> list[int]:
        return [
            self._targets["".join(stream.source.words).lstrip()][stream.tape.written]
            for stream in streams
        ]
