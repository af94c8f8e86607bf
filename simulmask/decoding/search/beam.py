"""Beam search, within a word or several words ahead."""

from collections.abc import Sequence
from math import isfinite

from torch import Tensor

from simulmask.decoding.branch import Branch, Choice
from simulmask.decoding.round import Shape
from simulmask.decoding.search.base import Search
from simulmask.decoding.search.greedy import Greedy
from simulmask.errors import InputError, require_count, require_number

MAX_BEAMS = 256


class Beam(Search):
    """Beam search over the next chunks or, once the source has ended, over all the rest.

    Args:
        beam_size: 1 is greedy search.
        length_penalty: a beam's log-probability is divided by its length to this power.
        num_hypotheses: how many endings a `Translation` lists.
        look_ahead: chunks searched past those that may be written.
        commit: chunks that one search may write, as far as the policy agrees.

    Example:
        >>> translator.translate(["The house is very small."], search=Beam(3))[0].text
        'Das Haus ist sehr klein.'
    """

    def __init__(
        self,
        beam_size: int = 4,
        *,
        length_penalty: float = 1.0,
        num_hypotheses: int = 1,
        look_ahead: int = 0,
        commit: int = 1,
    ) -> None:
        require_count("beam_size", beam_size)
        require_number("beam_size", beam_size, most=MAX_BEAMS)
        require_number("length_penalty", length_penalty, least=-20, most=20)
        require_count("num_hypotheses", num_hypotheses)
        require_count("look_ahead", look_ahead, least=0)
        require_count("commit", commit)
        if num_hypotheses > beam_size:
            raise InputError(f"num_hypotheses must be at most the beam_size of {beam_size}")
        self.beam_size, self.length_penalty = beam_size, length_penalty
        self.num_hypotheses, self.look_ahead, self.commit = num_hypotheses, look_ahead, commit
        self.shape = Shape(
            beam_size, length_penalty, look_ahead, commit, num_hypotheses, to_the_end=True
        )

    def prepare(self, logits: Tensor) -> Tensor:
        """As in transformers, processors get log-probabilities unless the search is greedy."""
        return logits.log_softmax(-1) if self.shape.beams > 1 else logits

    def propose(self, scores: Tensor, branches: Sequence[Branch]) -> list[list[Choice]]:
        if self.shape.beams == 1:
            return Greedy().propose(scores, branches)
        # Enough to fill the beams even if each one's best tokens all end the sentence.
        ends = len(branches[0].chunker.criteria.vocabulary.end_ids)
        best = scores.topk(min(max(2, 1 + ends) * self.shape.beams, scores.shape[1]))
        return [
            [Choice(*pair) for pair in zip(*row, strict=True) if isfinite(pair[1])]
            for row in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]
