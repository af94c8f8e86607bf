"""From the tokens that a model heard in its frames to timed words."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from simulmask.text.timed import Moment, TimedText

_MOST_TOKENS = 40  # of a word: one that never ended would never be committed


class Token(NamedTuple):
    text: str  # it opens with a space if it begins a word
    start: int  # in frames
    end: int


def token_texts(tokenizer: Any, size: int) -> list[str]:
    """By id. Control tokens have none."""
    gap = getattr(tokenizer, "word_delimiter_token", None) or "▁"
    silent = {*tokenizer.all_special_tokens, None} - {gap}
    return [
        "" if piece in silent or re.fullmatch("<.+>", piece) else piece.replace(gap, " ")
        for piece in tokenizer.convert_ids_to_tokens(list(range(size)))
    ]


def by_word(tokens: Sequence[Token]) -> list[list[Token]]:
    words: list[list[Token]] = []
    for token in tokens:
        if not words or token.text.startswith(" ") or len(words[-1]) == _MOST_TOKENS:
            words.append([])
        words[-1].append(token)
    return words


def timed_words(
    tokens: Sequence[Token], frame_seconds: float, offset: float = 0
) -> list[TimedText]:
    words = []
    for word in by_word(tokens):
        if text := "".join(token.text for token in word).strip():
            # Spaces and punctuation may come anywhere in a pause.
            spoken = [token for token in word if any(map(str.isalnum, token.text))] or word
            frames = spoken[0].start, spoken[-1].end
            moment = Moment(*(offset + frame * frame_seconds for frame in frames))
            words.append(TimedText(text, moment))
    return words
