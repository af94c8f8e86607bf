"""The stock tier without a cache: the model's own forward pass over whole tapes, at every step."""

from collections.abc import Collection, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from simulmask.attention.positions import Positions
from simulmask.attention.tape import DecoderTape, Tape
from simulmask.models.hardware import input_device
from simulmask.models.runner import Runner, StepInput, StepOutput, Takeover

Ids = Sequence[int]


class StockPass:
    """Unless it `batches`, each sequence goes through alone and untouched."""

    def __init__(self, model: PreTrainedModel, *, batches: bool) -> None:
        self.takeover = Takeover(model, None)
        self._model, self._batches = model, batches

    def forward(
        self,
        targets: Sequence[Ids],
        rows: Sequence[tuple[int, int]],
        sources: Sequence[Ids] = (),
        hidden_layers: Collection[int] = (),
        through: nn.Module | None = None,
    ) -> StepOutput:
        """`rows` are (sequence, place). Only an encoder-decoder model takes `sources`."""
        numbers = sorted({number for number, _ in rows})
        parts, order = [], []
        for group in [numbers] if self._batches else [[number] for number in numbers]:
            own = [index for index, row in enumerate(rows) if row[0] in group]
            lines, places = [group.index(rows[i][0]) for i in own], [rows[i][1] for i in own]
            inputs = _inputs(
                self._model, [targets[n] for n in group], sources and [sources[n] for n in group]
            )
            parts.append(self._run(through or self._model, inputs, (lines, places), hidden_layers))
            order += own
        back = torch.tensor(order).argsort()
        logits, *hidden = (torch.cat(column)[back] for column in zip(*parts, strict=True))
        return StepOutput(logits, dict(zip(hidden_layers, hidden, strict=True)))

    def _run(
        self, model: nn.Module, inputs: dict[str, Tensor], rows: Any, layers: Collection[int]
    ) -> list[Tensor]:
        with self.takeover():
            options = {"use_cache": False, "output_hidden_states": bool(layers)}
            if self._batches:  # logits for every token would take gigabytes
                head = self._model.get_output_embeddings()
                with head.register_forward_pre_hook(lambda _, given: given[0][rows][None]):
                    output = model(**inputs, **options)
                logits = output.logits[0]
            else:
                output = model(**inputs, **options)
                logits = output.logits[rows]
        states = output.get("decoder_hidden_states") or output.get("hidden_states")
        return [logits, *(states[layer][rows] for layer in layers)]


class StockRunner(Runner):
    def __init__(self, model: PreTrainedModel, *, batches: bool) -> None:
        super().__init__(model)
        self._pass = StockPass(model, batches=batches)

    def step(self, asked: StepInput) -> StepOutput:
        encoded = asked.tapes if self.model.config.is_encoder_decoder else ()
        sources = [cast(DecoderTape, tape).encoder_ids for tape in encoded]
        with self.mode():
            targets = [tape.ids for tape in asked.tapes]
            return self._pass.forward(targets, asked.wanted, sources, asked.hidden_layers)


def stock_logits(model: PreTrainedModel, tape: Tape, positions: Positions | None = None) -> Tensor:
    """What others are checked against: a plain pass over a tape in a stock prompt's order."""
    inputs = _inputs(model, [tape.ids], [tape.encoder_ids] if isinstance(tape, DecoderTape) else [])
    if positions:
        inputs["position_ids"] = positions.ids(torch.tensor([tape.groups])).to(input_device(model))
    return model(**inputs, use_cache=False).logits[0]


def _inputs(model: nn.Module, targets: Sequence[Ids], sources: Sequence[Ids]) -> dict[str, Tensor]:
    """Padding goes on the right, where even a recurrent state never carries it to a token."""
    sides = {"": sources, "decoder_": targets} if sources else {"": targets}
    inputs = {}
    for side, lines in sides.items():
        ids = list(map(torch.tensor, lines))
        for name, column in {"input_ids": ids, "attention_mask": map(torch.ones_like, ids)}.items():
            inputs[side + name] = pad_sequence([*column], batch_first=True).to(input_device(model))
    return inputs
