"""Which language a text is in, by py3langid."""

from collections.abc import Iterable, Sequence
from math import ceil, sqrt

import regex

from simulmask.text.languages import Language

# Leads in `likelihoods`. English sentences give another language 2 at most, foreign ones 8 or more.
LIKELY, CLEAR = 3.0, 8.0
_LEAST_BYTES = 40
_SAMPLE_WORDS, _SAMPLES = 100, 9
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}'’]{0,29}")
_PHRASE_END = regex.compile(r"[,;:/|\t\n]")
_ENGLISH = frozenset({"the", "and", "of", "you", "that", "with", "this", "it", "have", "they"})
_ENGLISH_SHARE = 0.06


def another_language(lines: Iterable[str], assumed: Language) -> Language | None:
    """The one that most of the text is clearly in, if that is not `assumed`."""
    words = _telling_words(lines)
    if assumed.base_code == "en" and is_plainly_english(words):
        return None
    step = max(_SAMPLE_WORDS, ceil(len(words) / _SAMPLES))
    samples = [words[start : start + _SAMPLE_WORDS] for start in range(0, len(words), step)]
    texts = [" ".join(dict.fromkeys(sample)) for sample in samples]
    texts = [text for text in texts if len(text.encode()) >= _LEAST_BYTES]
    foreign = [text for text in texts if shortfall(text, assumed.base_code) >= CLEAR]
    if 2 * len(foreign) <= len(texts):
        return None
    return Language.from_code(likeliest_code(" ".join(foreign)))


def is_plainly_english(words: Sequence[str]) -> bool:
    """A shortcut, since the identifier takes most of a second to load."""
    return sum(word.lower() in _ENGLISH for word in words) > _ENGLISH_SHARE * len(words)


def likelihoods(text: str) -> dict[str, float]:
    """By code, the likeliest first, on a scale that suits texts of any length.

    Codes of three letters are left out: they are mostly dialects, which shadow their language.
    """
    import py3langid

    scale = sqrt(len(text.encode()) or 1)
    return {code: score / scale for code, score in py3langid.rank(text) if len(code) == 2}


def likeliest_code(text: str) -> str:
    return next(iter(likelihoods(text)))


def shortfall(text: str, code: str) -> float:
    """How far that language is behind the likeliest. 0 if the identifier does not know it."""
    scores = likelihoods(text)
    return max(scores.values()) - scores[code] if code in scores else 0.0


def _telling_words(lines: Iterable[str]) -> list[str]:
    """Names and the items of a list look foreign in any language."""
    phrases = (_WORD.findall(phrase) for line in lines for phrase in _PHRASE_END.split(line))
    return [
        word.lower()
        for words in phrases
        if len(words) > 3 or any(regex.match(r"\p{Lo}", word) for word in words)
        for word in words
        if not (word[0].isupper() and not word.isupper())
    ]
