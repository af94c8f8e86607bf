"""Names and terms that a transducer should expect."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from torch import Tensor

Begun = tuple[tuple[int, ...], ...]  # the starts of terms in which the tokens so far end


class TermBias:
    """A token that goes on with a term gains `boost`, and one that begins a term half of it."""

    def __init__(self, terms: Iterable[Sequence[int]], boost: float) -> None:
        following: dict[tuple[int, ...], set[int]] = defaultdict(set)
        for term in terms:
            for length, token in enumerate(term):
                following[tuple(term[:length])].add(token)
        self._following = {start: sorted(tokens) for start, tokens in following.items()}
        self._boost = boost

    def choose(self, scores: Tensor, begun: Begun) -> tuple[int, Begun]:
        raised = scores.clone()
        for start in ((), *begun):
            tokens = self._following.get(start, [])
            raised[tokens] = scores[tokens] + self._boost * (1 if start else 0.5)
        best = int(raised.argmax())
        longer = ((*start, best) for start in ((), *begun))
        return best, tuple(start for start in longer if start in self._following)
