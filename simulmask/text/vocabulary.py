"""A tokenizer made safe for working on a sentence piece by piece.

Tokenizers treat the edges of a text specially: SentencePiece adds a space when it encodes and
strips one when it decodes. Both directions here work in the middle of some throwaway text, so
the pieces of a sentence add up to the whole.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, cast

from simulmask.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

PARTIAL_CHARACTER = "\ufffd"
HOLE = "\ufffc"  # stands for the unknown token, where that is shown
_LEADS = ("0", "a", "|")  # of different kinds, so that one of them will not merge with the text
_CACHED_WORDS = 1 << 14


class Vocabulary:
    def __init__(
        self, tokenizer: "PreTrainedTokenizerBase", end_ids: Iterable[int] | None = None
    ) -> None:
        self.tokenizer = tokenizer
        if end_ids is None:
            end_ids = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        self.end_ids = frozenset(end_ids)
        self._size = len(tokenizer)
        marked = (index for index, token in tokenizer.added_tokens_decoder.items() if token.special)
        self._control_ids = frozenset({*tokenizer.all_special_ids, *marked, *self.end_ids})
        self._markup_ids = self._control_ids - {tokenizer.unk_token_id}
        self._hole_id: int | None = None
        self._leads = [(lead, self._tokenize(lead, markup=False)) for lead in _LEADS]

        self._anchor = next(
            token
            for token in range(self._size)
            if not self.is_silent(token) and self._detokenize([token]).isalnum()
        )
        self._head = len(self._detokenize([self._anchor]))
        self._tail = len(self._detokenize([self._anchor] * 2)) - self._head
        self.encode_word = lru_cache(_CACHED_WORDS)(self.encode)
        self._decode = lru_cache(_CACHED_WORDS)(self._spell_out)

    def encode(self, text: str) -> tuple[int, ...]:
        """Users' text, with no space added. What looks like a control token stays text."""
        ids: list[int] = []
        for token in self._continue(text, markup=False):
            if token in self._markup_ids:
                # Unigram models hold `</s>` as a piece, out of reach of `split_special_tokens`.
                for character in self._detokenize([token]):
                    ids += self._continue(character, markup=False)
            else:
                ids.append(token)
        return tuple(ids)

    def encode_markup(self, text: str, *, opens_text: bool = False) -> tuple[int, ...]:
        """A part of a prompt, in which control tokens are meant."""
        encode = self._tokenize if opens_text else self._continue
        return tuple(encode(text, markup=True)) if text else ()

    def spellings(self, text: str) -> list[tuple[int, ...]]:
        """The ids of `text` with and without a leading space."""
        bare = text.strip(" ")
        return list(dict.fromkeys(filter(None, (self.encode(f" {bare}"), self.encode(bare)))))

    def token(self, name: int | str) -> int:
        """One token, given as its id, its name if it is a control token, or its exact text."""
        if isinstance(name, bool) or not isinstance(name, int | str):
            raise InputError(f"{name!r} is neither a token's id nor its text")
        if isinstance(name, int):
            if not 0 <= name < self._size:
                raise InputError(f"token id {name} is not from 0 to {self._size - 1}")
            return name
        ids = self.encode_markup(name)
        if len(ids) != 1:
            raise InputError(f"{name!r} is {len(ids)} tokens for this model, not one: {list(ids)}")
        return ids[0]

    def ending_at(self, tokens: Sequence[int | str]) -> "Vocabulary":
        """One in which these tokens end a sentence too."""
        if not tokens:
            return self
        twin = Vocabulary(self.tokenizer, self.end_ids | set(map(self.token, tokens)))
        twin.word_opening_ids = [
            token for token in self.word_opening_ids if token not in twin.end_ids
        ]
        return twin

    @cached_property
    def target_side(self) -> "Vocabulary":
        """For target text, which Marian cuts with a SentencePiece model of its own."""
        if not hasattr(self.tokenizer, "spm_target"):
            return self
        tokenizer = copy(self.tokenizer)
        tokenizer.spm_source = tokenizer.current_spm = tokenizer.spm_target
        twin = Vocabulary(tokenizer, self.end_ids)
        twin.target_side = twin
        return twin

    @cached_property
    def showing_holes(self) -> "Vocabulary":
        """One that decodes the unknown token as `HOLE`, unless that is an end token too."""
        twin, unknown = copy(self), self.tokenizer.unk_token_id
        if unknown not in (None, *self.end_ids):
            twin._hole_id, twin._control_ids = unknown, self._control_ids - {unknown}
            twin._decode = lru_cache(_CACHED_WORDS)(twin._spell_out)
        twin.word_opening_ids = self.word_opening_ids
        return twin

    def as_seen(self, text: str) -> str:
        """What is left of a text in its tokens, with a `HOLE` for what they lack."""
        return self.showing_holes.decode(self.encode_word(text))

    def decode(self, ids: Iterable[int]) -> str:
        """The text that `ids` add to a sentence, leading whitespace included."""
        return self._decode(tuple(ids))

    def is_silent(self, token: int) -> bool:
        """True for unknown, padding, sentinel and end ids, and for ids past the vocabulary."""
        return token in self._control_ids or token >= self._size

    def opens_word(self, token: int) -> bool:
        return self.decode([token])[:1].isspace()

    @cached_property
    def word_opening_ids(self) -> list[int]:
        return [token for token in range(self._size) if self.opens_word(token)]

    def single_ids(self, characters: Sequence[str]) -> list[int]:
        """The token of each of these characters that has one to itself."""
        return [
            ids[0] for ids in map(self.encode, characters) if self.decode(ids[:1]) in characters
        ]

    def frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The control tokens that the tokenizer puts before and after any text."""
        bare = self._tokenize("a", markup=False)
        framed = self.tokenizer.encode("a")
        start = framed.index(bare[0])
        return tuple(framed[:start]), tuple(framed[start + len(bare) :])

    def _spell_out(self, ids: tuple[int, ...]) -> str:
        if self._hole_id in ids:
            place = ids.index(self._hole_id)
            return self._decode(ids[:place]) + HOLE + self._decode(ids[place + 1 :])
        spoken = (token for token in ids if not self.is_silent(token))
        return self._detokenize([self._anchor, *spoken, self._anchor])[self._head : -self._tail]

    def _continue(self, text: str, *, markup: bool) -> list[int]:
        for lead, lead_ids in self._leads:
            ids = self._tokenize(lead + text, markup=markup)
            if len(ids) > len(lead_ids) and ids[: len(lead_ids)] == lead_ids:
                return ids[len(lead_ids) :]
        return self._tokenize(text, markup=markup)

    def _tokenize(self, text: str, *, markup: bool) -> list[int]:
        return self.tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=not markup, verbose=False
        )

    def _detokenize(self, ids: Sequence[int]) -> str:
        return cast(str, self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))
