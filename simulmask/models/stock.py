"""The stock tier without a cache: the model's own forward pass over whole tapes, at every step."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from simulmask.attention.decoder_tape import DecoderTape
from simulmask.attention.positions import Positions
from simulmask.attention.tape import Tape
from simulmask.models.hardware import input_device
from simulmask.models.runner import Runner, StepInput, StepOutput, Takeover

Ids = Sequence[int]
_ALIKE = 16  # sequences of like length, which are padded together


class StockPass:
    """Unless it `batches`, each sequence goes through alone and untouched."""

    def __init__(self, model: PreTrainedModel, *, batches: bool) -> None:
        self.takeover = Takeover(model, None)
        self._model, self._batches = model, batches

    def forward(
        self,
        targets: Sequence[Ids],
        rows: Sequence[tuple[int, int]],
        sources: Sequence[Sequence[Ids]] = (),
        hidden_layers: Collection[int] = (),
        through: nn.Module | None = None,
    ) -> StepOutput:
        """`rows` are (sequence, place). An encoder-decoder takes each one's `Tape.sources`."""
        numbers = sorted({number for number, _ in rows})
        parts, order = [], []
        for group in self._groups(numbers, targets, sources):
            lines = {number: line for line, number in enumerate(group)}
            own = [index for index, row in enumerate(rows) if row[0] in lines]
            places = [lines[rows[i][0]] for i in own], [rows[i][1] for i in own]
            with _attending(self._model, sources and [sources[n] for n in group]) as encoded:
                inputs = _inputs(self._model, [targets[n] for n in group], encoded)
                parts.append(self._run(through or self._model, inputs, places, hidden_layers))
            order += own
        back = torch.tensor(order).argsort()
        logits, *hidden = (torch.cat(column)[back] for column in zip(*parts, strict=True))
        return StepOutput(logits, dict(zip(hidden_layers, hidden, strict=True)))

    def _groups(
        self, numbers: list[int], targets: Sequence[Ids], sources: Sequence[Sequence[Ids]]
    ) -> list[list[int]]:
        """Sharded weights need every process to make as many passes, so only a CPU makes more."""
        if not self._batches:
            return [[number] for number in numbers]
        if not (sources and input_device(self._model).type == "cpu"):
            return [numbers]
        numbers = sorted(numbers, key=lambda n: len(targets[n]) + len(sources[n][-1]))
        return [numbers[start : start + _ALIKE] for start in range(0, len(numbers), _ALIKE)]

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
        sources = [tape.sources for tape in encoded]
        with self.mode():
            targets = [tape.ids for tape in asked.tapes]
            return self._pass.forward(targets, asked.wanted, sources, asked.hidden_layers)


def stock_logits(model: PreTrainedModel, tape: Tape, positions: Positions | None = None) -> Tensor:
    """What others are checked against: a plain pass over a tape in a stock prompt's order."""
    inputs = _inputs(model, [tape.ids], [tape.encoder_ids] if isinstance(tape, DecoderTape) else [])
    if positions:
        inputs["position_ids"] = positions.ids(torch.tensor([tape.groups])).to(input_device(model))
    return model(**inputs, use_cache=False).logits[0]


@contextmanager
def _attending(model: PreTrainedModel, sources: Sequence[Sequence[Ids]]) -> Iterator[list[Ids]]:
    """Gives the encoder's inputs, and has each of the decoder's places attend to its own.

    A sequence that kept its cache has several. Their states are laid end to end, under a mask.
    """
    runs = [[(ids, len([*places])) for ids, places in groupby(own)] for own in sources]
    inputs = [ids for own in runs for ids, _ in own]
    if len(inputs) == len(sources):
        yield inputs
        return

    def regroup(_: nn.Module, given: Any, named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        states = named["encoder_hidden_states"]  # [inputs, tokens, width]
        cut = iter(own[: len(ids)] for own, ids in zip(states, inputs, strict=True))
        joined = pad_sequence([torch.cat([next(cut) for _ in own]) for own in runs], True)
        size = len(runs), 1, max(map(len, sources)), joined.shape[1]
        mask = joined.new_full(size, torch.finfo(joined.dtype).min)
        for line, own in zip(mask[:, 0], runs, strict=True):
            place = key = 0
            for ids, places in own:
                line[place : (place := place + places), key : (key := key + len(ids))] = 0
        return given, named | {"encoder_hidden_states": joined, "encoder_attention_mask": mask}

    with model.get_decoder().register_forward_pre_hook(regroup, with_kwargs=True):
        yield inputs


def _inputs(model: nn.Module, targets: Sequence[Ids], sources: Sequence[Ids]) -> dict[str, Tensor]:
    """Padding goes on the right, where even a recurrent state never carries it to a token."""
    sides = {"": sources, "decoder_": targets} if sources else {"": targets}
    inputs = {}
    for side, lines in sides.items():
        ids = list(map(torch.tensor, lines))
        for name, column in {"input_ids": ids, "attention_mask": map(torch.ones_like, ids)}.items():
            inputs[side + name] = pad_sequence([*column], batch_first=True).to(input_device(model))
    return inputs
