"""Whisper's passes over windows, with timestamps, each going on from its committed words."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel

from simulmask.attention.cache import CacheManager
from simulmask.attention.sound_tape import SoundTape
from simulmask.media.audio import RATE, Samples
from simulmask.media.sound_blocks import SoundBlock
from simulmask.models.runner import StepInput, TokenPlace
from simulmask.models.whisper import WhisperRunner
from simulmask.speech.whisper_tokens import WhisperTokens
from simulmask.speech.word_times import Word, timed_by_attention
from simulmask.text.loops import runaway_start
from simulmask.text.prompt import Prompt

_NO_SPEECH, _LOW_LOG_PROBABILITY = 0.6, -1.0  # Whisper's own thresholds; silence needs both
_TOKENS_PER_SECOND = 60  # Georgian, in bytes, takes about 36
_MOST_GUESSES = 24


class Pass(NamedTuple):
    sound: Samples
    start: Sequence[int]  # any prompt, and the tokens that name the task
    committed: Sequence[Word] = ()
    expected: Sequence[Word] = ()  # what followed those in the last pass


class Transcript(NamedTuple):
    words: list[Word]  # those after the committed ones
    resume_at: float = 0.0  # set if Whisper left the sound from there for another pass
    is_cut_short: bool = False  # by the room for tokens


class Passes:
    """Greedy search, in which all passes share each step, and a step checks many guesses."""

    def __init__(self, model: PreTrainedModel, tokens: WhisperTokens) -> None:
        self._runner, self._cache, self._tokens = WhisperRunner(model), CacheManager(), tokens

    @torch.inference_mode()
    def __call__(self, passes: Sequence[Pass]) -> list[Transcript]:
        drafts = [_Draft(asked, self._tokens) for asked in passes]
        while running := [draft for draft in drafts if not draft.is_over]:
            self._cache.recount(draft.tape for draft in running)
            self._step(running)
        return [draft.transcript() for draft in drafts]

    def _step(self, drafts: Sequence["_Draft"]) -> None:
        guesses, heads = [draft.guess() for draft in drafts], self._runner.watched_heads
        places = [draft.places(len(guess)) for draft, guess in zip(drafts, guesses, strict=True)]
        rows = [TokenPlace(number, place) for number, own in enumerate(places) for place in own]
        with ExitStack() as stack:
            for draft, guess in zip(drafts, guesses, strict=True):
                stack.enter_context(draft.tape.trying(guess))
            asked = StepInput([draft.tape for draft in drafts], rows, attention_layers=heads)
            output = self._runner.compute(self._cache, asked)
        attention = torch.stack([output.attention[at] * len(heads[at]) for at in heads]).sum(0)
        parts = (whole.cpu().split(list(map(len, places))) for whole in (output.logits, attention))
        for draft, guess, logits, weights in zip(drafts, guesses, *parts, strict=True):
            draft.follow(guess, logits.float(), weights)


class _Draft:
    def __init__(self, asked: Pass, tokens: WhisperTokens) -> None:
        self._asked, self._tokens, self._seconds = asked, tokens, len(asked.sound) / RATE
        self.tape = SoundTape(Prompt((), tuple(asked.start)), tokens.vocabulary, keep=False)
        self.tape.read(SoundBlock(asked.sound))
        for token in tokens.of_words(asked.committed):
            self.tape.write(token)
        self._expected = tokens.of_words(asked.expected)
        self._most = min(len(asked.start) + 8 + _TOKENS_PER_SECOND * self._seconds, tokens.room)
        self._new: list[int] = []
        self._log_probabilities: list[float] = []
        self._attention: list[Tensor] = []  # per new token: [frames]
        self._no_speech: float | None = 0.0 if asked.committed else None  # its chance
        self._has_ended = False

    @property
    def is_over(self) -> bool:
        return self._has_ended or len(self.tape.ids) >= self._most

    def guess(self) -> list[int]:
        """What followed its last token in the pass before."""
        if self._new and self._new[-1] not in self._expected:
            return []
        if self._new:
            self._expected = self._expected[self._expected.index(self._new[-1]) + 1 :]
        return self._expected[: min(_MOST_GUESSES, self._tokens.room - len(self.tape.ids))]

    def places(self, guesses: int) -> list[int]:
        """Those whose rows it needs. At the start token Whisper says whether anyone speaks."""
        last, start = len(self.tape.ids) - 1, self._asked.start.index(self._tokens.start)
        return [start] * (self._no_speech is None) + list(range(last, last + guesses + 1))

    def follow(self, guess: Sequence[int], logits: Tensor, attention: Tensor) -> None:
        if self._no_speech is None:
            self._no_speech = float(logits[0].softmax(0)[self._tokens.no_speech])
            logits, attention = logits[1:], attention[1:]
        for guessed, row, weights in zip([*guess, None], logits, attention, strict=True):
            self.tape.mark_cached()
            target = self.tape.ids[len(self._asked.start) :]
            scores = self._tokens.allowed(row, target, opens_a_word=bool(target) and not self._new)
            token = int(scores.argmax())
            self._log_probabilities.append(float(scores[token] - scores.logsumexp(0)))
            if token == self._tokens.end:
                self._has_ended = True
                return
            self.tape.write(token)
            self._new.append(token)
            self._attention.append(weights)
            if token != guessed or self.is_over:
                break
        self._has_ended = runaway_start(self._tokens.decode(self._new)) is not None

    def transcript(self) -> Transcript:
        *words, closing = self._tokens.words(self._new)
        is_cut_short = not self._has_ended and len(self.tape.ids) >= self._tokens.room
        if not self._asked.committed and self._is_no_speech(words):
            return Transcript([])
        if (loop := runaway_start("".join(word.text for word in words))) is not None:
            words = words[: sum(end <= loop for end in accumulate(len(w.text) for w in words))]
        if words:
            width = min(map(len, self._attention))
            rows = torch.stack([row[:width] for row in self._attention]).numpy()
            words = timed_by_attention(words, rows, self._seconds)
        if is_cut_short and (heard := [*self._asked.committed, *words[:-1]]):
            return Transcript(words[:-1], heard[-1].moment.end, is_cut_short=True)
        return Transcript(words, closing.stamps[1] if len(closing.stamps) > 1 else 0.0)

    def _is_no_speech(self, words: list[Word]) -> bool:
        if not any(map(str.isalnum, "".join(word.text for word in words))):
            return True  # noise often comes out as bare punctuation
        mean = sum(self._log_probabilities) / len(self._log_probabilities)
        return mean < _LOW_LOG_PROBABILITY and (self._no_speech or 0) > _NO_SPEECH
