"""One pass of Whisper over a window, going on from the words already committed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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

from simulmask.data.audio import RATE, Samples
from simulmask.errors import InputError
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.loading import explained
from simulmask.models.weights import pack_weights
from simulmask.text.languages import Language
from simulmask.text.timed import Moment, spread
from simulmask.text.units import Unit
from simulmask.text.vocabulary import PARTIAL_CHARACTER

_TICK = 0.02  # seconds per timestamp token
_NO_SPEECH = 0.6  # Whisper's own threshold
_TOKENS_PER_SECOND = 15  # above any speaker's rate; it ends a loop


@dataclass(frozen=True)
class Word:
    text: str  # with its leading space
    ids: tuple[int, ...]
    stamps: tuple[float, ...] = ()  # the timestamps just before it, in seconds of the window
    moment: Moment = Moment()  # noqa: RUF009


class Transcript(NamedTuple):
    words: list[Word]  # those after the committed ones
    resume_at: float | None = None  # set if Whisper left the audio from there for another pass


class Whisper:
    """Checks the model and the language at once, and loads the weights on first use."""

    def __init__(self, name: str, language: Language, device: str = "auto") -> None:
        self.unit = language.unit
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

    @torch.no_grad()
    def hear(self, audio: Samples, committed: Sequence[Word]) -> Transcript:
        model, seconds = self.load(), len(audio) / RATE
        features = self._processor.feature_extractor(audio, sampling_rate=RATE, return_tensors="pt")
        encoded = model.get_encoder()(features.input_features.to(self._device, model.dtype))
        if not committed and self._no_speech(encoded) > _NO_SPEECH:
            return Transcript([])
        forced = [token for word in committed for token in self._tokens(word)]
        given = [*self._start, *forced]
        length = min(len(self._start) + 8 + round(_TOKENS_PER_SECOND * seconds), self._room)
        if length <= len(given):
            return Transcript([])

        def open_a_word(ids: Tensor, scores: Tensor) -> Tensor:
            """A committed word must not grow."""
            is_first = forced and ids.shape[1] == len(given) and self.unit is Unit.WORD
            return scores.index_fill(1, self._continuations, -torch.inf) if is_first else scores

        end = self._rules.eos_token_id
        controls = [*self._rules.suppress_tokens, *range(end + 1, self._first_stamp)]
        # Whisper's own `generate` would put a start of its own before the committed words.
        output: Any = GenerationMixin.generate(
            model,
            encoder_outputs=encoded,
            decoder_input_ids=torch.tensor([given], device=self._device),
            generation_config=GenerationConfig(
                max_length=length,
                eos_token_id=end,
                pad_token_id=end,
                decoder_start_token_id=given[0],
            ),
            logits_processor=[
                open_a_word,
                SuppressTokensLogitsProcessor(controls, device=str(self._device)),
                WhisperTimeStampLogitsProcessor(self._rules, begin_index=len(self._start)),
            ],
        )
        new = [token for token in output[0, len(given) :].tolist() if token != end]
        *words, last = self._words(new)
        if not (committed or any(map(str.isalnum, "".join(word.text for word in words)))):
            return Transcript([])  # noise often comes out as bare punctuation
        timed = _with_moments([*committed, *words], last.stamps, seconds)
        return Transcript(timed[len(committed) :], last.stamps[1] if len(last.stamps) > 1 else None)

    def _start_tokens(self, language: Language) -> list[int]:
        start = [self._rules.decoder_start_token_id]
        marks = getattr(self._rules, "lang_to_id", None) or {"<|en|>": None}
        codes = {mark.strip("<|>"): token for mark, token in marks.items()}
        code = Language.from_code(language.base_code).match(codes)
        if code is None:
            raise InputError(f"{self._name} does not know {language.name}")
        return [*start, codes[code], self._rules.task_to_id["transcribe"]] if codes[code] else start

    def _no_speech(self, encoded: Any) -> float:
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
        return [*(self._first_stamp + round(stamp / _TICK) for stamp in word.stamps), *word.ids]

    def _words(self, tokens: list[int]) -> Iterator[Word]:
        """The last one has no text, and holds the closing timestamps."""
        stamps: tuple[float, ...] = ()
        for is_stamp, run in groupby(tokens, lambda token: token >= self._first_stamp):
            if is_stamp:
                stamps += tuple((token - self._first_stamp) * _TICK for token in run)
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


def _with_moments(words: list[Word], closing: tuple[float, ...], seconds: float) -> list[Word]:
    """Whisper times only its segments, so their words share that time."""
    timed: list[Word] = []
    starts = [index for index, word in enumerate(words) if word.stamps or not index]
    for first, after in zip(starts, [*starts[1:], len(words)], strict=False):
        segment = words[first:after]
        following = words[after].stamps if after < len(words) else closing
        end = min((*following, seconds)[0], seconds)
        span = Moment(min((0.0, *segment[0].stamps)[-1], end), end)
        moments = spread([word.text for word in segment], span)
        timed += (replace(word, moment=one) for word, one in zip(segment, moments, strict=True))
    return timed
