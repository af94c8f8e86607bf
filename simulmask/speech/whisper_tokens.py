"""Whisper's tokens: which may come next, and the words and timestamps that they make."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, WhisperTimeStampLogitsProcessor

from simulmask.models.loading import ModelCard
from simulmask.models.whisper import control_token
from simulmask.speech.word_times import TICK, Word
from simulmask.text.units import UNSPACED_CHARACTER
from simulmask.text.vocabulary import PARTIAL_CHARACTER
from simulmask.warning import warn

_LATEST_FIRST_STAMP = 50  # ticks, as in Whisper's own code


class WhisperTokens:
    def __init__(self, card: ModelCard) -> None:
        self.vocabulary, self._tokenizer = card.vocabulary, card.tokenizer
        self.room: int = card.config.max_target_positions
        self.end, self.start, no_stamps = (
            control_token(card.tokenizer, name)
            for name in ("endoftext", "startoftranscript", "notimestamps")
        )
        self.no_speech, self._first_stamp = no_stamps - 1, no_stamps + 1
        self._banned = torch.tensor([token for token in card.banned_ids if token <= no_stamps])
        rules = GenerationConfig(
            no_timestamps_token_id=no_stamps,
            eos_token_id=self.end,
            max_initial_timestamp_index=_LATEST_FIRST_STAMP,
        )
        self._stamp_rules: Any = WhisperTimeStampLogitsProcessor(rules, begin_index=0)

    def prompt(self, text: str) -> list[int]:
        """Whisper takes it for what was said just before."""
        if not (text := " ".join(text.split())):
            return []
        plain, most = text.replace("<|", "< |"), self.room // 2 - 1  # it must name no timestamp
        if len(ids := self.vocabulary.encode(f" {plain}")) > most:
            warn(f"Whisper takes only the first {most} tokens of its prompt and glossary")
        return [control_token(self._tokenizer, "startofprev"), *ids[:most]]

    def allowed(self, logits: Tensor, target: Sequence[int], *, opens_a_word: bool) -> Tensor:
        """The scores of the next token. `opens_a_word` keeps a committed word from growing."""
        scores = logits.index_fill(0, self._banned, -torch.inf)
        if opens_a_word and not UNSPACED_CHARACTER.search(self.decode(target[-4:])):
            scores.index_fill_(0, self._continuations, -torch.inf)
        return self._stamp_rules(torch.tensor([target], dtype=torch.long), scores[None])[0]

    def of_words(self, words: Iterable[Word]) -> list[int]:
        return [token for word in words for token in (*map(self._stamp, word.stamps), *word.ids)]

    def words(self, tokens: list[int]) -> Iterator[Word]:
        """The last one has no text, and holds the closing timestamps."""
        stamps: tuple[float, ...] = ()
        for is_stamp, run in groupby(tokens, lambda token: token >= self._first_stamp):
            if is_stamp:
                stamps += tuple((token - self._first_stamp) * TICK for token in run)
                continue
            for ids in self._split(list(run)):
                yield Word(self.decode(ids).replace(PARTIAL_CHARACTER, ""), tuple(ids), stamps)
                stamps = ()
        yield Word("", (), stamps)

    def decode(self, ids: Iterable[int]) -> str:
        return self.vocabulary.decode(token for token in ids if token < self.end)

    def _stamp(self, seconds: float) -> int:
        return self._first_stamp + round(seconds / TICK)

    def _split(self, tokens: list[int]) -> list[list[int]]:
        """At spaces, and after whole characters of a script that has none."""
        words = [tokens[:1]]
        for token in tokens[1:]:
            last = self.decode(words[-1])[-1:]
            if self.vocabulary.opens_word(token) or UNSPACED_CHARACTER.match(last):
                words.append([])
            words[-1].append(token)
        return words

    @cached_property
    def _continuations(self) -> Tensor:
        pieces = self._tokenizer.convert_ids_to_tokens(list(range(self.end)))
        return torch.tensor([at for at, piece in enumerate(pieces) if not piece.startswith("Ġ")])
