"""Greedy search over encoded frames, by CTC or by a transducer.

A search gives back its state and never changes one, so it can go on twice from the same place.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from simulmask.speech.spelling import Token
from simulmask.speech.terms import Begun, TermBias

_SENTENCE_ENDS = ".", "?", "!"
_PAUSE = 1  # in frames without a token
Penalty = Callable[[int], float]  # in a frame, by how much the blank must beat a part of a word


def ctc_tokens(ids: Sequence[int], texts: Sequence[str], first: int = 0) -> list[Token]:
    """From the best id of each frame, from frame `first` on."""
    tokens, start = [], first
    for best, run in groupby(ids):
        end = start + len(list(run))
        tokens += [Token(texts[best], start, end)] * bool(texts[best])
        start = end
    return tokens


class CtcHead:
    """Its state is the last frame's id. It takes no penalty."""

    def __init__(self, model: Any, texts: Sequence[str]) -> None:
        self._head, self._texts = model.ctc_head, texts

    def search(
        self, frames: Tensor, first: int, last: int | None, penalty: Penalty | None = None
    ) -> tuple[list[Token], Any]:
        ids = self._head(frames[None])[0].argmax(-1).tolist() if len(frames) else []
        tokens = ctc_tokens(ids, self._texts, first)
        is_repeat = bool(ids and ids[0] == last and self._texts[ids[0]])
        return tokens[is_repeat:], ids[-1] if ids else last


class _Prediction(NamedTuple):
    """What the tokens so far lead a transducer to expect."""

    output: Tensor
    layers: list[tuple[Tensor, Tensor]]  # the LSTM's hidden and cell states


class _Place(NamedTuple):
    frame: int
    prediction: _Prediction
    last: Token | None = None
    begun: Begun = ()


class TransducerHead:
    """RNN-T, and TDT, which also says how many frames to skip. Make it before packing `model`.

    Args:
        restarts: forget the tokens so far after each sentence. A model that learnt from single
            utterances may else expect nothing more.
    """

    def __init__(
        self, model: Any, texts: Sequence[str], bias: TermBias, *, restarts: bool = True
    ) -> None:
        self._restart_after = _SENTENCE_ENDS if restarts else ()
        self._model, self._texts, self._bias, config = model, texts, bias, model.config
        self._blank, self._most_per_frame = config.blank_token_id, config.max_symbols_per_step
        self._durations = getattr(config, "durations", None)
        model.decoder.gates = nn.ModuleList(map(_gates, model.decoder.lstm.all_weights))
        del model.decoder.lstm

    def search(
        self, frames: Tensor, first: int, place: _Place | None, penalty: Penalty | None = None
    ) -> tuple[list[Token], Any]:
        frame, prediction, last, begun = place or _Place(first, self._predict(self._blank))
        projected = self._model.encoder_projector(frames) if len(frames) else frames
        tokens: list[Token] = []
        in_frame = 0
        while frame < first + len(frames):
            if last and last.text.endswith(self._restart_after) and frame >= last.end + _PAUSE:
                prediction, last = self._predict(self._blank), None
            scores = self._model.joint(prediction.output, projected[frame - first])
            scores, of_durations = scores[: len(self._texts)], scores[len(self._texts) :]
            skip = self._durations[int(of_durations.argmax())] if self._durations else 0
            of_blank, scores[self._blank] = float(scores[self._blank]), -inf
            best = int(scores.argmax())
            if penalty and any(map(str.isalnum, self._texts[best])):
                of_blank -= penalty(frame)
            is_blank = of_blank > float(scores[best])
            if not is_blank:  # terms only decide which token comes, not whether one does
                best, begun = self._bias.choose(scores, begun)
                last = Token(self._texts[best], frame, frame + max(skip, 1))
                tokens += [last] * bool(last.text)
                prediction = self._predict(best, prediction)
            in_frame += 1
            if skip or is_blank or in_frame == self._most_per_frame:
                frame, in_frame = frame + max(skip, 1), 0
        return tokens, _Place(frame, prediction, last, begun)

    def _predict(self, token: int, before: _Prediction | None = None) -> _Prediction:
        decoder, layers = self._model.decoder, []
        inputs = decoder.embedding.weight[token]
        for index, gates in enumerate(decoder.gates):
            hidden, cell = before.layers[index] if before else [torch.zeros_like(inputs)] * 2
            admit, keep, candidate, show = gates(torch.cat([inputs, hidden])).chunk(4)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            inputs = show.sigmoid() * cell.tanh()
            layers.append((inputs, cell))
        return _Prediction(decoder.decoder_projector(inputs), layers)


def _gates(weights: list[Tensor]) -> nn.Linear:
    """An LSTM layer's products as one linear layer, which can be packed."""
    of_input, of_hidden, *biases = weights
    linear = nn.Linear(2 * of_input.shape[1], len(of_input), device="meta")
    linear.weight = nn.Parameter(torch.cat([of_input, of_hidden], 1))
    linear.bias = nn.Parameter(biases[0] + biases[1])
    return linear
