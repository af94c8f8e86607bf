"""Which way text runs, as HTML's `dir` says it."""

from collections import Counter
from typing import Literal
from unicodedata import bidirectional

from simulmask.text.languages import Language

Direction = Literal["ltr", "rtl"]
# ISO 15924 codes, of the scripts in use today.
_RIGHT_TO_LEFT = {"Adlm", "Arab", "Aran", "Hebr", "Mand", "Nkoo", "Rohg", "Syrc", "Thaa", "Yezi"}


def direction_of(language: Language) -> Direction:
    return "rtl" if language.script in _RIGHT_TO_LEFT else "ltr"


def direction_of_most(text: str) -> Direction:
    """That of most of its letters, for text whose language is not known."""
    kinds = Counter(map(bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"
