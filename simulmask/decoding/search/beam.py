"""Beam search, within a word or several words ahead."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from math import isfinite

from torch import Tensor

from simulmask.declaring import Checked, setting
from simulmask.decoding.branch import Branch
from simulmask.decoding.choice import Choice
from simulmask.decoding.round import Shape
from simulmask.decoding.search.base import Search
from simulmask.decoding.search.greedy import Greedy
from simulmask.errors import InputError

MAX_BEAMS = 256


@dataclass(eq=False)
class Beam(Checked, Search):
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

    beam_size: int = setting(4, least=1, most=MAX_BEAMS)
    _: KW_ONLY
    length_penalty: float = setting(1.0, least=-20, most=20)
    num_hypotheses: int = setting(1, least=1)
    look_ahead: int = setting(0, least=0)
    commit: int = setting(1, least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_hypotheses > self.beam_size:
            raise InputError(f"num_hypotheses must be at most the beam_size of {self.beam_size}")
        far = self.look_ahead, self.commit, self.num_hypotheses
        self.shape = Shape(self.beam_size, self.length_penalty, *far, to_the_end=True)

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
