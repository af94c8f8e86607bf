"""One pass of Whisper over a window, going on from the words already committed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoProcessor,
    GenerationConfig,
    GenerationMixin,
    SuppressTokensLogitsProcessor,
    WhisperForConditionalGeneration,
    WhisperTimeStampLogitsProcessor,
)

from simulmask.errors import InputError
from simulmask.media.audio import RATE, Samples
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.loading import explained
from simulmask.models.weights import pack_weights
from simulmask.speech.word_times import TICK, Word, timed_by_attention, timed_by_stamps
from simulmask.text.languages import Language
from simulmask.text.units import Unit
from simulmask.text.vocabulary import PARTIAL_CHARACTER
from simulmask.warning import warn

_NO_SPEECH, _LOW_LOG_PROBABILITY = 0.6, -1.0  # Whisper's own thresholds; silence needs both
_TOKENS_PER_SECOND = 15  # above any speaker's rate; it ends a loop


class Transcript(NamedTuple):
    words: list[Word]  # those after the committed ones
    resume_at: float | None = None  # set if Whisper left the audio from there for another pass


class Whisper:
    """Checks the model and the language at once, and loads the weights on first use.

    If it `watches` its cross-attention, words are timed by that.
    """

    def __init__(
        self, name: str, language: Language, device: str = "auto", watches: bool = False
    ) -> None:
        self.unit, self._watches = language.unit, watches
        self._name, self._device = name, choose_device(device)
        with explained(name):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type != "whisper":
                raise InputError(f"speech.model must be a Whisper model, not {config.model_type}")
            self._processor = AutoProcessor.from_pretrained(name, trust_remote_code=False)
            rules: Any = GenerationConfig.from_pretrained(name)
        self._rules = rules
        self._start = self._start_tokens(language)
        self._first_stamp = self._rules.no_timestamps_token_id + 1
        self._room = config.max_target_positions
        self._model: Any = None

    def load(self) -> Any:
        if self._model is None:
            self._model = self._read_weights()
        return self._model

    def _read_weights(self) -> Any:
        dtype = choose_dtype("auto", self._device)
        with explained(self._name):
            model: Any = WhisperForConditionalGeneration.from_pretrained(self._name, dtype=dtype)
        model.generation_config = GenerationConfig()  # the rules are applied below
        pack_weights(model.to(self._device).eval())
        return model

    def prompt_ids(self, text: str) -> list[int]:
        """Whisper takes it for what was said just before."""
        if not (text := " ".join(text.split())):
            return []
        tokenizer, most = self._processor.tokenizer, self._room // 2 - 1
        plain = text.replace("<|", "< |")  # or it could name a control token
        if len(ids := tokenizer.encode(f" {plain}", add_special_tokens=False)) > most:
            warn(f"Whisper takes only the first {most} tokens of its prompt and glossary")
        return [tokenizer.convert_tokens_to_ids("<|startofprev|>"), *ids[:most]]

    @torch.no_grad()
    def hear(
        self, audio: Samples, committed: Sequence[Word], prompt: Sequence[int] = ()
    ) -> Transcript:
        model, seconds = self.load(), len(audio) / RATE
        start = [*prompt, *self._start]
        forced = [token for word in committed for token in self._tokens(word)]
        length = min(len(start) + 8 + round(_TOKENS_PER_SECOND * seconds), self._room)
        if length <= len(start) + len(forced):
            return Transcript([])
        features = self._processor.feature_extractor(audio, sampling_rate=RATE, return_tensors="pt")
        encoded = model.get_encoder()(features.input_features.to(self._device, model.dtype))
        with self._attention_shown():
            output = self._generate(encoded, start, forced, length)
        new = output.sequences[0, len(start) + len(forced) :]
        tokens = [token for token in new.tolist() if token != self._rules.eos_token_id]
        *words, last = self._words(tokens)
        if not committed and self._is_no_speech(words, encoded, torch.cat(output.scores), new):
            return Transcript([])
        if self._watches and words:
            words = timed_by_attention(words, self._attention(output.cross_attentions), seconds)
        else:
            words = timed_by_stamps([*committed, *words], last.stamps, seconds)[len(committed) :]
        return Transcript(words, last.stamps[1] if len(last.stamps) > 1 else None)

    def _generate(self, encoded: Any, start: list[int], forced: list[int], length: int) -> Any:
        given = [*start, *forced]

        def open_a_word(ids: Tensor, scores: Tensor) -> Tensor:
            """A committed word must not grow."""
            is_first = forced and ids.shape[1] == len(given) and self.unit is Unit.WORD
            return scores.index_fill(1, self._continuations, -torch.inf) if is_first else scores

        end = self._rules.eos_token_id
        controls = [*self._rules.suppress_tokens, *range(end + 1, self._first_stamp)]
        # Whisper's own `generate` would put a start of its own before the committed words.
        return GenerationMixin.generate(
            self._model,
            encoder_outputs=encoded,
            decoder_input_ids=torch.tensor([given], device=self._device),
            generation_config=GenerationConfig(
                max_length=length,
                eos_token_id=end,
                pad_token_id=end,
                decoder_start_token_id=given[0],
                return_dict_in_generate=True,
                output_scores=True,
                output_attentions=self._watches,
            ),
            logits_processor=[
                open_a_word,
                SuppressTokensLogitsProcessor(controls, device=str(self._device)),
                WhisperTimeStampLogitsProcessor(self._rules, begin_index=len(start)),
            ],
        )

    @contextmanager
    def _attention_shown(self) -> Iterator[None]:
        """Only eager attention gives its weights, and the encoder is far quicker without it."""
        usual = self._model.config._attn_implementation
        self._model.set_attn_implementation("eager" if self._watches else usual)
        try:
            yield
        finally:
            self._model.set_attn_implementation(usual)

    def _attention(self, steps: Sequence[Sequence[Tensor]]) -> Any:
        """[tokens, frames]: the mean of the heads that follow the sound, else the upper half's."""
        layers, width = len(steps[0]), steps[0][0].shape[1]
        heads = getattr(self._rules, "alignment_heads", None) or [
            (layer, head) for layer in range(layers // 2, layers) for head in range(width)
        ]
        rows = [torch.stack([step[layer][0, head, -1] for layer, head in heads]) for step in steps]
        return torch.stack(rows).float().mean(1).cpu().numpy()

    def _start_tokens(self, language: Language) -> list[int]:
        start = [self._rules.decoder_start_token_id]
        marks = getattr(self._rules, "lang_to_id", None) or {"<|en|>": None}
        codes = {mark.strip("<|>"): token for mark, token in marks.items()}
        code = Language.from_code(language.base_code).match(codes)
        if code is None:
            raise InputError(f"{self._name} does not know {language.name}")
        return [*start, codes[code], self._rules.task_to_id["transcribe"]] if codes[code] else start

    def _is_no_speech(self, words: list[Word], encoded: Any, scores: Tensor, new: Tensor) -> bool:
        if not any(map(str.isalnum, "".join(word.text for word in words))):
            return True  # noise often comes out as bare punctuation
        mean = float(scores.float().log_softmax(1).gather(1, new[:, None]).mean())
        return mean < _LOW_LOG_PROBABILITY and self._chance_of_no_speech(encoded) > _NO_SPEECH

    def _chance_of_no_speech(self, encoded: Any) -> float:
        ids = torch.tensor([self._start[:1]], device=self._device)
        logits = self._model(encoder_outputs=encoded, decoder_input_ids=ids).logits[0, 0]
        return float(logits.float().softmax(0)[self._rules.no_timestamps_token_id - 1])

    @cached_property
    def _continuations(self) -> Tensor:
        ids = range(self._rules.eos_token_id)
        pieces = self._processor.tokenizer.convert_ids_to_tokens(ids)
        inner = [token for token, piece in enumerate(pieces) if not piece.startswith("Ġ")]
        return torch.tensor(inner, device=self._device)

    def _tokens(self, word: Word) -> list[int]:
        return [*(self._first_stamp + round(stamp / TICK) for stamp in word.stamps), *word.ids]

    def _words(self, tokens: list[int]) -> Iterator[Word]:
        """The last one has no text, and holds the closing timestamps."""
        stamps: tuple[float, ...] = ()
        for is_stamp, run in groupby(tokens, lambda token: token >= self._first_stamp):
            if is_stamp:
                stamps += tuple((token - self._first_stamp) * TICK for token in run)
                continue
            for ids in self._split(list(run)):
                yield Word(self._decode(ids).replace(PARTIAL_CHARACTER, ""), tuple(ids), stamps)
                stamps = ()
        yield Word("", (), stamps)

    def _split(self, tokens: list[int]) -> list[list[int]]:
        words = [tokens[:1]]
        for token in tokens[1:]:
            if self.unit is Unit.WORD:
                opens = self._decode([token]).startswith(" ")
            else:
                opens = not self._decode(words[-1]).endswith(PARTIAL_CHARACTER)
            if opens:
                words.append([])
            words[-1].append(token)
        return words

    def _decode(self, ids: list[int]) -> str:
        return self._processor.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
