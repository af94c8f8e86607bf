"""A proposed token, and what a policy gets to see of the tokens of a chunk."""

from collections.abc import Sequence
from math import exp, nan
from typing import Any, NamedTuple

import numpy as np

from simulmask.policies.drafts import Distribution, DraftChunk, Vector
from simulmask.text.chunker import Piece


class Prediction(NamedTuple):
    """What a policy may want to know of the row from which a token was chosen."""

    distribution: Distribution
    attention: Vector | None = None  # per source word read
    hidden: Vector | None = None


class Choice(NamedTuple):
    """A token that a search proposes."""

    token: int
    score: float  # its log-probability after the controls, by which beams are ranked
    attended_word: int | None = None
    log_probability: float = 0.0  # the model's own, before the controls; the back end sets it
    prediction: Prediction | None = None  # likewise
    unruled: float = nan  # likewise: its log-probability among all tokens


def draft_chunk(piece: Piece, choices: Sequence[Choice], ending: str) -> DraftChunk:
    if not (choices and (first := choices[0].prediction)):  # the policy only counts
        return DraftChunk(piece.text, ids=piece.ids, ending=ending)
    attended = [choice.attended_word for choice in choices if choice.attended_word is not None]
    weights: Any = [choice.prediction.attention for choice in choices if choice.prediction]
    return DraftChunk(
        piece.text,
        exp(min(sum(choice.log_probability for choice in choices), 0)),
        max(attended, default=None),
        piece.ids,
        first.distribution,
        None if first.attention is None else np.mean(weights, 0),
        first.hidden,
        ending,
    )
