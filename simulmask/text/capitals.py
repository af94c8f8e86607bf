"""Text in capitals, put into ordinary case word by word.

A tokenizer has learnt how a word is mostly written: that spelling takes the fewest tokens, and
among equals the earliest. So it tells `THE` from `NASA` and `MONDAY`, in any language.
"""

import regex

from simulmask.text.vocabulary import Vocabulary

_LETTERS = regex.compile(r"(?<![\w.])\p{Lu}[\p{Lu}\p{M}]*(?:['’]\p{Lu}+)?(?!\w|\.\p{L})")
_SHOUTED = 3  # among words in lower case, so many in a row are no acronyms
_NAMES_AFTER_THE = frozenset({"US", "UN", "WHO"})


class Capitals:
    """For one sentence. Its first word may be an acronym, so that waits for the next."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.has_acted = False
        self._vocabulary = vocabulary
        self._held: list[str] = []
        self._last = ""  # the latest word with letters
        self._run = 0  # words in capitals, up to that
        self._has_lower_case = False

    def take(self, word: str) -> list[str]:
        """The words that this one settles."""
        lower, upper = (sum(map(is_kind, word)) for is_kind in (str.islower, str.isupper))
        if lower > upper or (lower and self._run < 2):  # McDONALD fits in among capitals
            self._run, self._has_lower_case, self._last = 0, True, word
            words, self._held = [*self._held, word], []
            return words
        self._run += bool(upper and not lower)
        if self._has_lower_case and self._run < _SHOUTED:
            self._run *= not word.endswith(",")  # as in a list of acronyms
            return [word]
        self._held.append(word)
        if self._run == 1 and (len(self._held) > 1 or self._ordinary(word) != word):
            return []
        return self.flush()

    def flush(self) -> list[str]:
        """Those that still wait, as a sentence in capitals would have them."""
        words = []
        for word in self._held:
            words.append(self._ordinary(word))
            self.has_acted |= words[-1] != word
            self._last = word if any(map(str.isalpha, word)) else self._last
        self._held = []
        return words

    def _ordinary(self, word: str) -> str:
        def usual(match: regex.Match) -> str:
            text = match[0]
            if text in _NAMES_AFTER_THE and self._last.strip() == "THE":
                return text
            stem, mark, ending = regex.split("(['’]|$)", text, maxsplit=1)
            form = min((stem.lower(), stem.capitalize(), stem), key=self._rarity)
            if mark and len(ending) > 2:  # L'ÉCOLE, O'BRIEN
                ending = min((ending.lower(), ending.capitalize()), key=self._rarity)
            form += mark + (ending if len(ending) > 2 else ending.lower())
            is_first = not (self._last or any(map(str.isalpha, word[: match.start()])))
            return form[0].upper() + form[1:] if is_first else form

        return str(_LETTERS.sub(usual, word))

    def _rarity(self, spelling: str) -> tuple[int, int]:
        ids = self._vocabulary.encode_word(f" {spelling}")
        return len(ids), sum(ids)
