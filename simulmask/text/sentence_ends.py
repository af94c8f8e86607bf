"""Whether a word ends its sentence, judged with at most one word of look-ahead.

The marks are Unicode's, and the word lists are those of Moses and yasbd. Those libraries' own
rules need the whole text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

import regex

from simulmask.text.languages import Language
from simulmask.text.units import Unit

# Unicode counts Burmese's comma as a terminal, and not Tibetan's shad.
_MARKS = r"[\p{Sentence_Terminal}--၊]|[།༎…]"
_AS_TYPED = {"el": ";", "hy": ":", "am": "::|፡፡", "ti": "::|፡፡", "hi": r"\|", "mr": r"\|"}
_DOTS, _ELLIPSES = ".．", ("…", "...")
_EXCLAIMS = regex.compile("[!?！？؟‼⁇⁈⁉;]")
_OPENERS, _CLOSERS = "«‹“„‘([{「『（【《¿¡\"'", "»›”“’‘«)]}」』）】》\"'"
_PAIRS = {"«": "»", "“": '”“"', "„": "“”", '"': '"”', "(": ")", "「": "」", "『": "』", "（": "）"}
_LONGEST_QUOTE = 600  # characters; after that its closing mark is taken to be missing
_MAY_BE_LAST = frozenset({"etc", "al", "usw", "min", "max"})
_BEFORE_NUMBERS = frozenset({"fig", "eq", "sec", "ch", "vol", "approx", "ca", "p", "pp"})
_INITIAL = regex.compile(r"\p{L}\.")
_INITIALISM = regex.compile(r"(\p{L}[\p{L}\p{M}]?\.)+\p{L}[\p{L}\p{M}]?|(\p{Lu})\2")  # U.S, EE
_ORDINAL = regex.compile(r"\d{1,3}|[IVX]{1,5}|(\d{1,2}\.)+\d{1,2}")
_DOTTED_ORDINALS = regex.compile("bs|cs|da|de|et|eu|fi|fo|hr|hu|is|lb|lv|nb|nn|no|pl|sk|sl|sr|tr")
_THAI_SPACE = regex.compile(r"[ก-ๅ็-๎”)] [ก-ๅ“]")
_THAI_SENTENCE = 50  # characters, from which on a space is taken for an end


class Verdict(Enum):
    GOES_ON = auto()
    ENDS = auto()
    DEPENDS = auto()  # on whether the next word is in lower case
    UNLIKELY = auto()  # only if the next word is one that often starts a sentence


class SentenceEnds:
    """For one talk. `words` are the units of the sentence so far, with their leading spaces."""

    def __init__(self, language: Language) -> None:
        self._unit, self._code = language.unit, language.base_code
        self._lists = _word_lists(self._code)
        self._has_ordinals = bool(_DOTTED_ORDINALS.fullmatch(self._code))
        marks = "|".join(filter(None, [_MARKS, _AS_TYPED.get(self._code)]))
        self._mark, self._last_mark = (regex.compile(f"(?V1)(?:{marks}){end}") for end in ("", "$"))
        self._quotes: list[tuple[str, int]] = []  # those open: how each closes, and where it began
        self._place = 0
        self._verdict = Verdict.GOES_ON

    def after(self, words: Sequence[str]) -> bool:
        """True if the sentence surely ends with the newest word. Call it once for each."""
        self._follow_quotes(words[-1])
        self._verdict = self._judge(words)
        return self._verdict is Verdict.ENDS

    def before(self, following: str, words: Sequence[str]) -> bool:
        """True if the next word shows that the sentence had ended."""
        bare, last = following.strip(), words[-1][-1]
        if self._verdict is Verdict.GOES_ON:
            is_long = self._code == "th" and len(words) >= _THAI_SENTENCE
            return is_long and bool(_THAI_SPACE.match(last + following))
        if self._closes(bare) or self._mark.match(bare) or bare[0] in ",;:，、":
            return False
        if self._unit is Unit.CHARACTER and not following.startswith(" "):
            is_inside = last in _DOTS and regex.match(r"[\d\p{Latin}]", bare)  # 3.5
            is_quoted = last in _CLOSERS and bare in self._lists.after_quotes  # 「…。」と言った
            return not (is_inside or is_quoted or last + bare == "។ល")  # Khmer's etc.
        word = regex.match(r"[\w.]*", bare.lstrip(_OPENERS))[0]
        if word[:1].isdigit():
            return last != "." and self._verdict is Verdict.DEPENDS
        if self._verdict is Verdict.UNLIKELY and self._lists.starters:
            return word in self._lists.starters or bare[0] in '“„«"¿¡'
        return not (word[:1].islower() or _INITIAL.fullmatch(bare))

    def _judge(self, words: Sequence[str]) -> Verdict:
        whole = "".join(words[-8:])
        text = whole.rstrip(_CLOSERS + " ")
        if not (mark := self._last_mark.search(text)):
            return Verdict.GOES_ON
        if text.endswith(_ELLIPSES):
            return Verdict.DEPENDS
        if mark[0] in _DOTS and (verdict := self._after_dot(words)):
            return verdict
        if self._unit is Unit.CHARACTER:  # every mark is a unit of its own
            is_plain = mark[0] in "。｡" and not self._quotes
            is_plain &= text == whole or not self._lists.after_quotes
        else:
            is_plain = text == whole or not _EXCLAIMS.match(mark[0])  # "Why?" she asked.
            sentence_start = self._place - sum(map(len, words))
            is_plain &= not any(
                ends == "»" or (start >= sentence_start and mark[0] != ".")
                for ends, start in self._quotes
            )
        return Verdict.ENDS if is_plain else Verdict.DEPENDS

    def _after_dot(self, words: Sequence[str]) -> Verdict | None:
        lists, stem = self._lists, self._stem(words)
        if stem.lower() in _MAY_BE_LAST:
            return Verdict.DEPENDS
        if stem.isdigit() and len(words) == 1:  # of a list
            return Verdict.GOES_ON
        if self._has_ordinals and _ORDINAL.fullmatch(stem):
            return Verdict.UNLIKELY
        if stem in lists.never_last or (len(stem) == 1 and stem.isupper()):
            return Verdict.GOES_ON
        if self._unit is Unit.CHARACTER:
            return Verdict.DEPENDS
        if _INITIALISM.fullmatch(stem) or (stem.lower() in lists.short and not stem.islower()):
            return Verdict.UNLIKELY
        is_short = _INITIAL.match(f"{stem}.") or stem.lower() in lists.short | lists.before_numbers
        is_year = self._has_ordinals and stem.isdigit()
        is_dotted = regex.search(r"\.\p{L}$", stem)
        return Verdict.DEPENDS if is_short or is_year or is_dotted else None

    def _stem(self, words: Sequence[str]) -> str:
        if self._unit is Unit.WORD:
            match = regex.search(r"[\w.]*(?=\.$)", words[-1])
        else:
            match = regex.search(r"[\w.]*(?=\.$)", "".join(words[-8:]), regex.ASCII)
        return match[0] if match else ""

    def _follow_quotes(self, word: str) -> None:
        quotes = [quote for quote in self._quotes[-8:] if self._place - quote[1] < _LONGEST_QUOTE]
        for place, character in enumerate(word, start=self._place):
            if quotes and character in quotes[-1][0]:
                quotes.pop()
            elif character in _PAIRS:
                quotes.append((_PAIRS[character], place))
        self._quotes, self._place = quotes, self._place + len(word)

    def _closes(self, following: str) -> bool:
        """True for a mark that ends a quotation or brackets, and stands apart."""
        if len(following) > 1 and following[1].isalnum():
            return False
        is_awaited = self._quotes and following[0] in self._quotes[-1][0]
        return bool(is_awaited) or following[0] in set(_CLOSERS) - set(_OPENERS)


@cache
def sentence_starters(language: Language) -> frozenset[str]:
    """Words that often open a sentence, in lower case."""
    return frozenset(word.lower() for word in _word_lists(language.base_code).starters)


@dataclass(frozen=True)
class _WordLists:
    never_last: frozenset[str]
    before_numbers: frozenset[str]  # these and the next are in lower case
    short: frozenset[str]  # abbreviations that may be last, or be words of their own
    starters: frozenset[str]
    after_quotes: frozenset[str]  # the first characters of words that carry a quotation on


@cache
def _word_lists(code: str) -> _WordLists:
    from sacremoses.corpus import NonbreakingPrefixes
    from yasbd.rules import Rules, get_supported_langs, load_rule

    moses = NonbreakingPrefixes()
    codes = {code, "en"} & set(moses.available_langs)
    entries = [entry.split() for known in codes for entry in moses.words(known)]
    # The lists are those that yasbd asks of a language pack.
    rules = load_rule(code, ext_registry={}) if code in get_supported_langs() else Rules
    numeric = {entry[0].lower() for entry in entries if len(entry) > 1}
    short = rules.TITLE_ABBRVS | rules.CORP_ENTITY_ABBRVS | rules.INLINE_ONLY_ABBRVS
    return _WordLists(
        frozenset(entry[0] for entry in entries if len(entry) == 1),
        _BEFORE_NUMBERS | numeric,
        frozenset(word.lower() for word in short),
        frozenset(rules.COMMON_SENT_STARTERS),
        frozenset(word[0] for word in rules.POST_QUOTATIVE_PARTICLES),
    )
