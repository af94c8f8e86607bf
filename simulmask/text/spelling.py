"""Words of the target language that a model means, but has no tokens for."""

import regex

from simulmask.text import lexicon
from simulmask.text.languages import Language
from simulmask.text.vocabulary import HOLE, Vocabulary

_TELLING_LETTERS = 4  # so many beside a hole tell its letter, also inside a compound


def completed(word: str, language: Language, vocabulary: Vocabulary) -> str | None:
    """`word` with the letters in its holes that make a known word. They must be lacking ones."""
    before, found, after = word.partition(HOLE)
    if not found:
        return word
    left, right = (regex.escape(side.casefold()).replace(HOLE, ".") for side in (before, after))
    patterns = [rf"(?m)^{left}(\p{{L}}){right}$"]
    near = before[-_TELLING_LETTERS:], after.partition(HOLE)[0][:_TELLING_LETTERS]
    if sum(map(len, near)) >= _TELLING_LETTERS:
        patterns.append(r"(\p{L})".join(regex.escape(side.casefold()) for side in near))
    elif len(word) == 1:  # rare letters stand alone too, but not as words
        letters = sorted(
            known for known in lexicon.commonest_words(language, 100) if len(known) == 1
        )
        patterns = [rf"({'|'.join(letters)})"] if letters else []
    may_be_capital = not before or (before + after).isupper()
    for pattern in patterns:
        for match in regex.finditer(pattern, lexicon.words_beyond_ascii(language)):
            for letter in (match[1], match[1].upper())[: 1 + may_be_capital]:
                if HOLE in vocabulary.as_seen(letter):
                    return completed(before + letter + after, language, vocabulary)
    return None
