"""All controls, in order."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from simulmask.decoding.branch import Branch
from simulmask.decoding.logits.controls import Control, Controls
from simulmask.text.vocabulary import Vocabulary


class Pipeline:
    """Guidance, then the rules that no search may break, then the user's controls."""

    def __init__(self, controls: Controls, banned_ids: Collection[int]) -> None:
        self._options = controls.options
        self._rules = _TokenRules(controls.vocabulary, banned_ids)
        self._controls: list[Control] = [self._rules, *controls.build()]

    def untouched(self, logits: Tensor, branches: Sequence[Branch]) -> Tensor:
        """The model's own log-probabilities, among the tokens that may come next."""
        return self._rules(logits[: len(branches)], branches).log_softmax(-1)

    def __call__(self, scores: Tensor, branches: Sequence[Branch]) -> Tensor:
        """[tapes, vocabulary] -> [branches, vocabulary]"""
        if self._options.is_guided:
            with_source, without = scores.log_softmax(-1).chunk(2)
            scores = self._options.guidance_scale * (with_source - without) + without
        for control in self._controls:
            scores = control(scores, branches)
        return scores


class _TokenRules:
    """Rules out banned ids, and the continuation of a word that was written as whole."""

    def __init__(self, vocabulary: Vocabulary, banned_ids: Collection[int]) -> None:
        self._opening_ids = [*vocabulary.word_opening_ids, *vocabulary.end_ids]
        self._banned_ids = list(banned_ids)
        self._penalties: Tensor | None = None

    def __call__(self, scores: Tensor, branches: Sequence[Branch]) -> Tensor:
        if self._penalties is None:
            self._penalties = self._table(scores.shape[-1]).to(scores.device)
        cases = torch.tensor([int(branch.must_open_word) for branch in branches])
        return self._penalties.index_select(0, cases.to(scores.device)).add_(scores)

    def _table(self, size: int) -> Tensor:
        """[2, vocabulary]: row 0 holds anywhere, row 1 after a whole word."""
        penalties = torch.zeros(2, size)
        penalties[1] = -torch.inf
        penalties[1, [token for token in self._opening_ids if token < size]] = 0
        penalties[:, self._banned_ids] = -torch.inf
        return penalties
