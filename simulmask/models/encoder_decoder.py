"""Encoder-decoder models.

Packed tokens go in as a batch of one-token sequences. The stock code then builds no masks or
biases across the row, and positions come from the tiles.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.decoder_tape import DecoderTape
from simulmask.attention.packing import Packing, Span, Tile, spans_in_a_row
from simulmask.attention.positions import ArrivalPositions
from simulmask.attention.step import StepAttention
from simulmask.attention.tape import Group
from simulmask.attention.tile import TileAttention
from simulmask.errors import InputError
from simulmask.models.architecture import text_config
from simulmask.models.family import Cache, Family, Layout, Task
from simulmask.models.graphs import Recorder
from simulmask.models.hardware import input_device
from simulmask.models.runner import Runner, StepInput, StepOutput, Takeover
from simulmask.text.prompt import SOURCE, Prompt, PromptText, fill
from simulmask.text.vocabulary import Vocabulary

_STARTS = "decoder_start", "bos"
_REPLACED = ("position_bias",)  # that of a one-token sequence


class EncoderDecoder(Family):
    """A subclass says how its models are prompted and, to be packed, how they count positions."""

    def template(self, vocabulary: Vocabulary, task: Task) -> str:
        """For a task that brings none."""
        return SOURCE

    def decoder_layers(self, config: PreTrainedConfig) -> int:
        return getattr(config, "decoder_layers", None) or super().decoder_layers(config)

    def layout(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Layout:
        wording = task.wording
        if wording.chat or wording.system or wording.add_bos is not None:
            raise InputError(f"{config.model_type} models take no prompt.chat, .system or .add_bos")
        if task.turns:
            raise InputError("an encoder-decoder model takes no turns: use method=prefix")
        if task.about:
            raise InputError("about needs a decoder-only model: this one would translate it")
        template = wording.template or self.template(vocabulary, task)
        asking = replace(wording, template=template, answer=None)
        text = PromptText(asking.plain(task.source, task.target), stop=wording.stop or ())
        values = wording.values(task.fields)
        own = Prompt.from_text(text, vocabulary, values)
        answer = PromptText(f"{SOURCE} {fill(wording.answer or '', task.source, task.target)}")
        forced = Prompt.from_text(answer, vocabulary.target_side, values).separator
        frame = self.frame(config, vocabulary, task)
        # What ends every source is the marker, so a whole one stays as the model knows it.
        end, closing = ((), frame.source_end) if task.marks_end else (frame.source_end, ())
        prefix, separator = frame.prefix + own.prefix, frame.separator + forced
        prompt = Prompt(prefix, separator, own.separator + end, closing=closing)
        keep = task.cache is Cache.KEEP
        context = self.context_length(config)
        return Layout(
            prompt,
            text,
            ArrivalPositions(),
            partial(DecoderTape, prompt=prompt, vocabulary=vocabulary, keep=keep),
            # One token is kept for the space that opens a source in an unspaced script.
            max_source_tokens=context - len(prefix + prompt.source_end + closing) - 1,
            max_target_tokens=context - len(separator),
        )

    def runner(
        self, model: PreTrainedModel, layout: Layout, record: Recorder | None = None
    ) -> Runner:
        return EncoderDecoderRunner(model, self)

    def frame(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Prompt:
        """The control tokens for this language pair. Refuses a pair the model does not know."""
        ids = (getattr(text_config(config), f"{name}_token_id", None) for name in _STARTS)
        own = getattr(config, "decoder_start_token_id", None)
        if (first := next((token for token in (own, *ids) if token is not None), None)) is None:
            raise InputError("this model's config names no decoder_start_token_id")
        start, end = vocabulary.frame()
        return Prompt(start, (first,), end)

    def position_embeddings(self, stack: nn.Module, ids: Tensor, places: Tensor) -> Tensor | None:
        """For absolute positions: what `stack.embed_positions` should give, [tokens, width]."""
        return None

    def position_bias(self, stack: nn.Module) -> Callable[[Tensor], Tensor] | None:
        """For relative positions: from distances to a bias, as `TileAttention` takes it."""
        return None

    def logits(self, model: PreTrainedModel, hidden: Tensor) -> Tensor:
        return model.get_output_embeddings()(hidden)


class EncoderDecoderRunner(Runner):
    """The decoder's own keys, and those that it makes of the source, lie in the same tensors."""

    def __init__(self, model: PreTrainedModel, family: EncoderDecoder) -> None:
        super().__init__(model)
        self._family, self._takeover, self._device = family, Takeover(model), input_device(model)
        self.watched_heads: dict[int, list[int]] = {}  # by layer, where not all follow the source

    def step(self, asked: StepInput) -> StepOutput:
        with self.mode(), self._takeover():
            return self._decode(cast(Sequence[DecoderTape], asked.tapes), asked)

    def _decode(self, tapes: Sequence[DecoderTape], asked: StepInput) -> StepOutput:
        spans = [
            Span(tape.ids[tape.cached :], tape.cached, tape.blocks, tape.groups) for tape in tapes
        ]
        packing = Packing.of(spans, self._device, asked.wanted)
        towards_source = [
            span._replace(blocks=tape.source_blocks, groups=_as_source(tape.encoder_ids))
            for span, tape in zip(spans, tapes, strict=True)
        ]
        cross = Packing.of(towards_source, self._device, asked.wanted)
        encoded, source_blocks = self._encode([tape for tape in tapes if not tape.is_encoded])
        decoder, store = self.model.get_decoder(), self.key_values.store
        bias = self._family.position_bias(decoder)

        def own(tile: Tile) -> TileAttention:
            return TileAttention(tile, _distances(tile) >= 0, partial(_distances, tile), bias)

        def store_source(_: Tensor, layer: int, key: Tensor, value: Tensor) -> Sequence[Tensor]:
            blocks = None if source_blocks is None else source_blocks.to(key.device)
            return store(blocks, layer, key, value)

        source_attention = StepAttention(
            cross, _towards_source, store_source, asked.attention_layers, self.watched_heads
        )
        output = self._decoder_output(
            packing,
            encoded,
            use_cache=False,
            output_hidden_states=bool(asked.hidden_layers),
            step_attention=StepAttention(packing, own, store),
            source_attention=source_attention,
        )

        def wanted(states: Tensor) -> Tensor:
            return states.flatten(0, 1)[packing.wanted]

        return StepOutput(
            self._family.logits(self.model, wanted(output.last_hidden_state)),
            {layer: wanted(output.hidden_states[layer]) for layer in asked.hidden_layers},
            source_attention.weights,
        )

    def _decoder_output(self, packing: Packing, encoded: Tensor, **options: Any) -> Any:
        decoder, ids = self.model.get_decoder(), packing.ids[:, None]
        with self._positioned(decoder, packing):
            return decoder(
                input_ids=ids, encoder_hidden_states=encoded, replaced=_REPLACED, **options
            )

    def _encode(self, tapes: Sequence[DecoderTape]) -> tuple[Tensor, Tensor | None]:
        """-> the encoder's output [tokens, 1, width], and the blocks for its keys"""
        if not tapes:
            # The stock decoder skips cross-attention unless it is handed some states.
            size = 1, 1, self.model.config.hidden_size
            return torch.zeros(size, dtype=self.model.dtype, device=self._device), None
        blocks = np.concatenate([tape.source_blocks for tape in tapes])
        return self._encoder_states(tapes), torch.from_numpy(blocks).to(self._device)

    def _encoder_states(self, tapes: Sequence[DecoderTape]) -> Tensor:
        spans = spans_in_a_row([(tape.encoder_ids, _as_source(tape.encoder_ids)) for tape in tapes])
        packing, encoder = Packing.of(spans, self._device), self.model.get_encoder()
        tiles = partial(_towards_source, bias=self._family.position_bias(encoder))
        with self._positioned(encoder, packing):
            output = encoder(
                input_ids=packing.ids[:, None],
                step_attention=StepAttention(packing, tiles),
                replaced=_REPLACED,
            )
        return output.last_hidden_state

    @contextmanager
    def _positioned(self, stack: nn.Module, packing: Packing) -> Iterator[None]:
        places = packing.per_token([tile.places for tile in packing.tiles])
        embeddings = self._family.position_embeddings(stack, packing.ids, places)
        if embeddings is None:
            yield
            return
        table = stack.get_submodule("embed_positions")
        with table.register_forward_hook(lambda *_: embeddings[:, None]):
            yield


def _distances(tile: Tile) -> Tensor:
    return tile.places[..., None] - torch.arange(tile.blocks.shape[1], device=tile.places.device)


def _towards_source(tile: Tile, bias: Callable[[Tensor], Tensor] | None = None) -> TileAttention:
    visible = (tile.groups == Group.SOURCE)[:, None].expand(-1, tile.places.shape[1], -1)
    return TileAttention(tile, visible, partial(_distances, tile), bias)


def _as_source(ids: Sequence[int]) -> list[Group]:
    return [Group.SOURCE] * len(ids)
