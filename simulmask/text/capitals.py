"""Text in capitals, put into ordinary case word by word.

A tokenizer has learnt how a word is mostly written: that spelling takes the fewest tokens, and
among equals the earliest. So it tells `THE` from `NASA` and `MONDAY`, in any language.
"""

import regex

from simulmask.text.languages import Language
from simulmask.text.vocabulary import Vocabulary

_LETTERS = regex.compile(r"(?<![\w.])\p{Lu}[\p{Lu}\p{M}]*(?:['’]\p{Lu}+)?(?!\w|\.\p{L})")
_AFTER_A_NUMBER = regex.compile(r"(?<=\d)(?:ST|ND|RD|TH|S)\b")
_LONGEST_ACRONYM = 4  # letters, unless it is known well enough to be one token
_SHOUTED = 3  # among words in lower case, so many in a row are no acronyms
_NAMES_AFTER_THE = frozenset({"US", "UN", "WHO"})


class Capitals:
    """For one sentence. Its first word may be an acronym, so that waits for the next."""

    def __init__(self, vocabulary: Vocabulary, language: Language) -> None:
        self.has_acted = False
        self._vocabulary, self._language = vocabulary, language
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
            is_a_word = len(ending) > 2  # as in L'ÉCOLE or O'BRIEN, but not in WE'LL
            form = self._usual(stem) + mark + (self._usual(ending) if is_a_word else ending.lower())
            is_first = not (self._last or any(map(str.isalpha, word[: match.start()])))
            return form[0].upper() + form[1:] if is_first else form

        return str(_AFTER_A_NUMBER.sub(lambda match: match[0].lower(), _LETTERS.sub(usual, word)))

    def _usual(self, capitals: str) -> str:
        if capitals == "I" and self._language.base_code == "en":
            return capitals
        forms = capitals.lower(), capitals.capitalize(), capitals
        ids = {form: self._lettered_ids(form) for form in forms}
        if len(capitals) > _LONGEST_ACRONYM and len(ids[capitals]) > 1:
            del ids[capitals]
        return min(ids, key=lambda form: (len(ids[form]), sum(ids[form])))

    def _lettered_ids(self, spelling: str) -> list[int]:
        """A space may be a token of its own, also before the commonest words."""
        ids = self._vocabulary.encode_word(f" {spelling}")
        return [token for token in ids if self._vocabulary.decode([token]).strip()]
