"""Where to cut text that has no punctuation, such as automatic captions.

A model drops clauses from a long run of words. The run is cut before a word that opens a clause,
or at least a phrase, so that no last word of one is left to stand alone.
"""

from collections.abc import Sequence
from functools import cache

import regex

from simulmask.text import lexicon
from simulmask.text.languages import Language
from simulmask.text.sentence_ends import sentence_starters
from simulmask.text.units import Unit

_PUNCTUATION = regex.compile(r"\p{Terminal_Punctuation}\W*$|[–—…]|\s-+$|--")
_CAPITALISED = regex.compile(r"\P{L}*\p{Lu}(?!\p{Lu})")
# Words in a row without a mark, after which none is expected any more.
_WITHOUT_CAPITAL, _WRITTEN_OUT = 30, 45
# The longer a sentence is, the weaker the opener before which it is cut.
_LEAST_WORDS = 5, 10, 18
_ENGLISH_OPENERS = (
    "and but so because if we i he she they",
    "or which when where while although what how the a an",
    "to of in on at for with from by as my our your their",
)


class Clauses:
    """For one talk or line."""

    def __init__(self, language: Language) -> None:
        self._language = language
        self._first = ""  # word with letters
        self._has_marks = False
        self._unmarked = 0  # words since the last of them

    @property
    def is_unpunctuated(self) -> bool:
        is_written_out = self._has_marks or _CAPITALISED.match(self._first)
        return self._unmarked >= (_WRITTEN_OUT if is_written_out else 1)

    def take(self, word: str) -> None:
        self._first = self._first or (word if any(map(str.isalpha, word)) else "")
        self._unmarked += 1
        if _PUNCTUATION.search(word):
            self._unmarked, self._has_marks = 0, True

    def ends_before(self, word: str, sentence: Sequence[str]) -> bool:
        length = min(len(sentence), self._unmarked)
        if self._has_marks or not self._first.islower():
            length *= self._unmarked >= _WRITTEN_OUT
        elif self._unmarked < _WITHOUT_CAPITAL:
            length //= 2
        if length < _LEAST_WORDS[0] or self._language.unit is not Unit.WORD:
            return False
        stem, last = (regex.split("['’]", text.strip().lower())[0] for text in (word, sentence[-1]))
        openers = _openers(self._language)
        if any(last in words for words in openers):
            return False
        return any(
            length >= least and stem in words
            for least, words in zip(_LEAST_WORDS, openers, strict=True)
        )


@cache
def _openers(language: Language) -> list[frozenset[str]]:
    if language.base_code == "en":
        return [frozenset(words.split()) for words in _ENGLISH_OPENERS]
    return [frozenset(), sentence_starters(language), lexicon.commonest_words(language, 20)]
