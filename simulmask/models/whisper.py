"""Whisper, as an encoder-decoder whose source is sound."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu
from transformers import (
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    WhisperFeatureExtractor,
)

from simulmask.attention.packing import Packing
from simulmask.attention.positions import ArrivalPositions
from simulmask.attention.sound_tape import FRAME, SoundTape
from simulmask.errors import InputError
from simulmask.media.audio import RATE
from simulmask.models.encoder_decoder import EncoderDecoder, EncoderDecoderRunner
from simulmask.models.family import Cache, Layout, Task
from simulmask.models.graphs import Recorder
from simulmask.models.runner import Runner, Takeover
from simulmask.text.languages import Language
from simulmask.text.prompt import SOURCE, Prompt, PromptText, Wording
from simulmask.text.vocabulary import Vocabulary

_MULTILINGUAL_SIZE = 51865  # of the vocabulary, at least


class Whisper(EncoderDecoder):
    hears = True

    def layout(self, config: PreTrainedConfig, vocabulary: Vocabulary, task: Task) -> Layout:
        if task.wording != Wording() or task.about:
            raise InputError("Whisper takes no prompt settings, and no about")
        tokenizer = vocabulary.tokenizer
        start = start_tokens(config, tokenizer, task.source, task.target)
        prompt = Prompt((), (*start, control_token(tokenizer, "notimestamps")))
        return Layout(
            prompt,
            PromptText(SOURCE),
            ArrivalPositions(),
            partial(SoundTape, prompt=prompt, vocabulary=vocabulary, keep=task.cache is Cache.KEEP),
            max_source_tokens=config.max_source_positions,
            max_target_tokens=config.max_target_positions - len(prompt.separator),
        )

    def banned_ids(self, config: PreTrainedConfig) -> Sequence[int]:
        """Control tokens and timestamps."""
        return range(config.eos_token_id + 1, config.vocab_size)

    def runner(
        self, model: PreTrainedModel, layout: Layout, record: Recorder | None = None
    ) -> Runner:
        return WhisperRunner(model)


class WhisperRunner(EncoderDecoderRunner):
    """Its encoder takes only as long a window as a tape asks for."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model, Whisper())
        self.watched_heads = _alignment_heads(model)
        self._features = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
        self._stock_attention = Takeover(model, "sdpa")

    def _encoder_states(self, tapes: Sequence[Any]) -> Tensor:
        """One window has rows enough, so a batch would gain nothing."""
        with self._stock_attention():
            return torch.cat(list(map(self._hear, tapes)))[:, None]

    def _hear(self, tape: SoundTape) -> Tensor:
        """-> [frames, width]. The stock encoder insists on 30 seconds."""
        encoder: Any = self.model.get_encoder()
        frames = len(tape.encoder_ids)
        mel = self._features(
            tape.sound, sampling_rate=RATE, max_length=frames * FRAME, return_tensors="pt"
        ).input_features.to(self._device, self.model.dtype)
        states = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).mT.contiguous()
        states = states + encoder.embed_positions.weight[:frames]
        for layer in encoder.layers:
            states = layer(states, None)
        return encoder.layer_norm(states)[0]

    def _decoder_output(self, packing: Packing, encoded: Tensor, **options: Any) -> Any:
        """It takes positions, so the tokens go in as one row."""
        places = packing.per_token([tile.places for tile in packing.tiles])
        return self.model.get_decoder()(
            input_ids=packing.ids[None],
            position_ids=places[None],
            encoder_hidden_states=encoded.transpose(0, 1),
            **options,
        )


def control_token(tokenizer: PreTrainedTokenizerBase, name: str) -> int:
    """Distilled models' generation configs lack some of these, but their tokenizers do not."""
    if (token := tokenizer.get_added_vocab().get(f"<|{name}|>")) is None:
        raise InputError(f"this Whisper's tokenizer has no <|{name}|>")
    return token


def start_tokens(
    config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, source: Language, target: Language
) -> tuple[int, ...]:
    """What tells it to transcribe, or to translate into English."""
    start, translate = map(partial(control_token, tokenizer), ("startoftranscript", "translate"))
    marks = tokenizer.get_added_vocab().items()
    codes = {mark.strip("<|>"): token for mark, token in marks if start < token < translate}
    is_multilingual = config.vocab_size >= _MULTILINGUAL_SIZE
    code = Language.from_code(source.base_code).match(codes if is_multilingual else ["en"])
    if code is None:
        raise InputError(f"{config.name_or_path} does not know {source.name}")
    if target.base_code not in ("en", source.base_code):
        raise InputError(
            f"Whisper translates only into English; for {target.name}, make it the speech.model, "
            "in front of a model for text"
        )
    task = control_token(tokenizer, "transcribe") if target.base_code == source.base_code else None
    return (start, codes[code], task or translate) if is_multilingual else (start,)


def _alignment_heads(model: PreTrainedModel) -> dict[int, list[int]]:
    """By layer: those that follow the sound, or else all of the upper half.

    A distilled model may list its teacher's, which say nothing of its own.
    """
    layers, width = model.config.decoder_layers, model.config.decoder_attention_heads
    listed = getattr(model.generation_config, "alignment_heads", None) or ()
    if not listed or any(layer >= layers or head >= width for layer, head in listed):
        return {layer: list(range(width)) for layer in range(layers // 2, layers)}
    heads = defaultdict(list)
    for layer, head in listed:
        heads[layer].append(head)
    return dict(heads)
