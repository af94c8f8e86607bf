"""Whether a word ends its sentence. The abbreviations are those that Moses lists."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache

from simulmask.text.languages import Language
from simulmask.text.units import Unit

_OPENERS, _CLOSERS = "«‹“„‘([{「『（【《¿¡\"'", "»›”“’)]}」』）】》\"'"
_FULL_STOPS = "。।۔።։"
_OTHER_ENDS = "!?！？؟"
_ELLIPSES = "…", "..."
_PAIRS = "«»", "“”", "()", "「」", "『』", "（）"
# They may stand last in a sentence, so the next word's case decides.
_MAY_BE_LAST = frozenset({"etc", "al", "usw", "inc", "ltd", "co", "jr", "min", "max"})
_BEFORE_NUMBERS = frozenset({"fig", "eq", "sec", "ch", "vol", "approx", "ca", "p", "pp"})
_INITIAL = re.compile(r"[^\W\d]\.")


class Verdict(Enum):
    GOES_ON = auto()
    ENDS = auto()
    DEPENDS = auto()  # on the next word


class SentenceEnds:
    """`words` are the units of the sentence so far, with their leading spaces."""

    def __init__(self, language: Language) -> None:
        self._unit = language.unit
        self._abbreviations, self._before_numbers = _moses_lists(language.base_code)

    def after(self, words: Sequence[str]) -> Verdict:
        text = "".join(words[-8:]).rstrip(_CLOSERS + " ")
        if not text.endswith((".", *_ELLIPSES, *_FULL_STOPS, *_OTHER_ENDS)):
            return Verdict.GOES_ON
        stem = self._stem(words)
        if text.endswith(".") and not text.endswith(_ELLIPSES):
            if stem.lower() in _MAY_BE_LAST:
                return Verdict.DEPENDS
            is_list_number = stem.isdigit() and len(words) == 1
            if stem in self._abbreviations or is_list_number or (len(stem) == 1 and stem.isupper()):
                return Verdict.GOES_ON
            is_short_form = _INITIAL.match(f"{stem}.") or stem.lower() in self._before_numbers
            if is_short_form or re.search(r"\.[^\W\d]$", stem) or self._unit is Unit.CHARACTER:
                return Verdict.DEPENDS
        elif text.endswith(_ELLIPSES):
            return Verdict.DEPENDS
        elif text[-1] in _OTHER_ENDS and (
            self._unit is Unit.CHARACTER or words[-1][-1] != text[-1]
        ):
            return Verdict.DEPENDS  # as in: "Why?" she asked.
        whole = "".join(words)
        is_quoting = any(whole.count(pair[0]) > whole.count(pair[1]) for pair in _PAIRS)
        return Verdict.DEPENDS if is_quoting else Verdict.ENDS

    def before(self, following: str, words: Sequence[str]) -> bool:
        """Settles DEPENDS: true if `following` opens a new sentence."""
        bare = following.strip()
        if not bare.strip(_CLOSERS.replace("“", "") + _OTHER_ENDS + ".…"):
            return False
        if words[-1].endswith(".") and not following.startswith(" "):
            return False  # 3.5, read by character
        first = bare.lstrip(_OPENERS)[:1]
        if first.isdigit():
            return words[-1][-1] != "."
        return not (first.islower() or _INITIAL.fullmatch(bare))

    def _stem(self, words: Sequence[str]) -> str:
        last = words[-1] if self._unit is Unit.WORD else "".join(words[-8:])
        match = re.search(r"[\w.]*(?=\.$)", last, re.ASCII * (self._unit is Unit.CHARACTER))
        return match[0] if match else ""


@cache
def _moses_lists(code: str) -> tuple[frozenset[str], frozenset[str]]:
    """Those that never end a sentence, and those that do unless a number follows."""
    from sacremoses.corpus import NonbreakingPrefixes

    lists = NonbreakingPrefixes()
    codes = {code, "en"} & set(lists.available_langs)
    entries = [entry.split() for one in codes for entry in lists.words(one)]
    numeric = {entry[0].lower() for entry in entries if len(entry) > 1}
    return frozenset(one[0] for one in entries if len(one) == 1), _BEFORE_NUMBERS | numeric
