"""Encoder-decoder models.

Packed tokens go in as a batch of one-token sequences. The stock code then builds no masks or
biases across the row, and positions come from the layout.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from simulmask.attention.layout import CachedMemory, Layout, Probe, RowMemory
from simulmask.attention.packing import Packing, Run, Tile
from simulmask.attention.positions import ArrivalPositions
from simulmask.attention.sight import Sight
from simulmask.attention.slot_cache import SlotCache
from simulmask.attention.tape import DecoderTape, Tape
from simulmask.errors import InputError
from simulmask.models.family import Cache, Family, Plan, Request, Runner
from simulmask.models.replay import Recorder
from simulmask.models.weights import decoding_mode
from simulmask.text.prompt import SOURCE, Prompt, PromptText, fill
from simulmask.text.vocabulary import Vocabulary


class EncoderDecoder(Family):
    """A subclass says how its models are prompted and how they count positions."""

    template = SOURCE
    decoder_layers_key = "decoder_layers"

    def plan(self, config: PreTrainedConfig, vocabulary: Vocabulary, request: Request) -> Plan:
        wording = request.wording
        if wording.chat or wording.system or wording.add_bos is not None:
            raise InputError(f"{config.model_type} models take no prompt.chat, .system or .add_bos")
        text = PromptText(fill(wording.template or self.template, request.source, request.target))
        own = Prompt.from_text(text, vocabulary)
        frame = self.frame(config, vocabulary, request)
        prompt = Prompt(
            frame.prefix + own.prefix, frame.separator, own.separator + frame.source_end
        )
        context = self.context_length(config)
        return Plan(
            prompt,
            text,
            ArrivalPositions(),
            partial(DecoderTape, prompt, vocabulary, keep=request.cache is Cache.KEEP),
            # One token is kept for the space that opens a source in an unspaced script.
            max_source_tokens=context - len(prompt.prefix) - len(prompt.source_end) - 1,
            max_target_tokens=context - len(prompt.separator),
        )

    def runner(self, model: PreTrainedModel, plan: Plan, record: Recorder | None = None) -> Runner:
        self.take_over(model)
        return EncoderDecoderRunner(model, self)

    @abstractmethod
    def frame(self, config: PreTrainedConfig, vocabulary: Vocabulary, request: Request) -> Prompt:
        """The control tokens for this language pair. Refuses a pair the model does not know."""

    def context_length(self, config: PreTrainedConfig) -> int:
        return int(config.max_position_embeddings)

    def position_embeddings(self, stack: nn.Module, ids: Tensor, places: Tensor) -> Tensor | None:
        """For absolute positions: what `stack.embed_positions` should give, [tokens, width]."""
        return None

    def position_bias(self, stack: nn.Module) -> Callable[[Tensor], Tensor] | None:
        """For relative positions: from distances to a bias, as `Sight` takes it."""
        return None

    def logits(self, model: PreTrainedModel, hidden: Tensor) -> Tensor:
        return model.get_output_embeddings()(hidden)


class EncoderDecoderRunner:
    def __init__(self, model: PreTrainedModel, family: EncoderDecoder) -> None:
        self.model = model
        self._family = family
        self._mode = decoding_mode(model)
        self._cache = SlotCache()
        self._source_cache = SlotCache()  # the decoder's cross-attention keys and values

    def copy(self, sources: list[int], targets: list[int]) -> None:
        with self._mode():
            self._cache.copy(sources, targets)
            self._source_cache.copy(sources, targets)

    def step(self, tapes: Sequence[Tape], probe: Probe | None = None) -> Tensor:
        with self._mode():
            return self._decode(cast(Sequence[DecoderTape], tapes), probe)

    def _decode(self, live: Sequence[DecoderTape], probe: Probe | None) -> Tensor:
        packing = Packing.of(
            [Run(tape.slot, tape.cached, len(tape.ids) - tape.cached) for tape in live],
            self.model.device,
            [token for tape in live for token in tape.ids[tape.cached :]],
        )
        lengths = [1] * packing.slot_count  # idle slots see one key, to stay finite
        for tape in live:
            lengths[tape.slot] = len(tape.encoder_ids)
        source_lengths = packing.tensor(lengths)

        def sees_source(tile: Tile, key_count: int) -> Tensor:
            keys = torch.arange(key_count, device=packing.device)
            seen = keys < source_lengths[tile.slots, None, None]
            return seen.expand(-1, tile.places.shape[1], -1)

        encoded, source_packing = self._encode(live, sees_source)
        decoder = self.model.get_decoder()
        bias = self._family.position_bias(decoder)
        own = [
            Sight(_distances(tile) >= 0, partial(_distances, tile), bias) for tile in packing.tiles
        ]
        cross = [Sight(sees_source(tile, max(lengths))) for tile in packing.tiles]
        (ids,) = packing.labels
        with self._positioned(decoder, ids, packing):
            hidden = decoder(
                input_ids=ids[:, None],
                encoder_hidden_states=encoded,
                use_cache=False,
                layout=Layout(packing, own, CachedMemory(self._cache, packing)),
                cross_layout=Layout(
                    packing, cross, CachedMemory(self._source_cache, source_packing), probe
                ),
            ).last_hidden_state
        return self._family.logits(self.model, hidden[packing.last_rows, 0])

    def _encode(
        self, live: Sequence[DecoderTape], sees_source: Callable[[Tile, int], Tensor]
    ) -> tuple[Tensor, Packing | None]:
        """Run the encoder for the streams that have read -> [tokens, 1, width] and its packing."""
        stale = [(tape.slot, tape.encoder_ids) for tape in live if not tape.is_encoded]
        if not stale:
            # The stock decoder skips cross-attention unless it is handed some states.
            size = 1, 1, self.model.config.d_model
            return torch.zeros(size, dtype=self.model.dtype, device=self.model.device), None
        packing = Packing.of(
            [Run(slot, 0, len(ids)) for slot, ids in stale],
            self.model.device,
            [token for _, source in stale for token in source],
        )
        encoder = self.model.get_encoder()
        bias = self._family.position_bias(encoder)
        sights = [
            Sight(sees_source(tile, tile.end), partial(_distances, tile), bias)
            for tile in packing.tiles
        ]
        (ids,) = packing.labels
        with self._positioned(encoder, ids, packing):
            output = encoder(
                input_ids=ids[:, None], layout=Layout(packing, sights, RowMemory(packing))
            )
        return output.last_hidden_state, packing

    @contextmanager
    def _positioned(self, stack: nn.Module, ids: Tensor, packing: Packing) -> Iterator[None]:
        embeddings = self._family.position_embeddings(stack, ids, packing.places)
        if embeddings is None:
            yield
            return
        table = stack.get_submodule("embed_positions")
        with table.register_forward_hook(lambda *_: embeddings[:, None]):
            yield


def _distances(tile: Tile) -> Tensor:
    return tile.places[..., None] - torch.arange(tile.end, device=tile.places.device)
