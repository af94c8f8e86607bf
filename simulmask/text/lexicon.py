"""What is known of a language's words, from wordfreq. It has lists for about 40 languages."""

from functools import cache

from simulmask.text.languages import Language


@cache
def commonest_words(language: Language, count: int) -> frozenset[str]:
    return frozenset(_words(language, "small")[:count])


@cache
def alphabet(language: Language) -> frozenset[str]:
    """The letters of its everyday words, in lower case."""
    return frozenset(filter(str.isalpha, "".join(commonest_words(language, 2000))))


@cache
def words_beyond_ascii(language: Language) -> str:
    """One on each line, case folded, the commonest first."""
    return "\n".join(word for word in _words(language, "best") if not word.isascii())


def _words(language: Language, size: str) -> list[str]:
    import wordfreq

    code = {"no": "nb", "hr": "sh", "bs": "sh"}.get(language.base_code, language.base_code)
    return (
        list(wordfreq.iter_wordlist(code, size)) if code in wordfreq.available_languages() else []
    )
