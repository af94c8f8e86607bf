"""Characters that a tokenizer lacks or folds, carried past the model from source to target.

The model sees a hole for a character that it lacks, and mostly writes one where that belongs.
Nothing is remembered: what is still owed follows from the source read and the target written.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import regex

from simulmask.text import lexicon
from simulmask.text.languages import Language
from simulmask.text.vocabulary import HOLE, Vocabulary

_PICTURE = regex.compile(r"(?V1)[[\p{So}\p{Extended_Pictographic}]--[°℃℉№]]")
_INVISIBLE = regex.compile(r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]+")
# Folding these changes the sense, as of ½, ⁶ or ™. That of ﬁ, ℃ or full-width signs does not.
_NOT_TO_FOLD = regex.compile(r"(?V1)[[\p{No}\p{Nl}\p{S}\p{Lm}ªºµ]--[\p{dt=Wide}℃℉№]]")
# Each language sets these in its own way.
_PUNCTUATION = regex.compile(r"[\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Pd}¿¡´`·・《》]+")
_BEFORE_A_FRACTION = regex.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")  # or 1½ would fold to eleven halves
_LETTERS = r"[\p{L}\p{M}]*"
_CACHED = 1 << 14
T = TypeVar("T")


class _Term(NamedTuple):
    """Such characters, with the letters and digits that they stand among."""

    text: str  # as `10⁶` or `Łódź`
    seen: str  # by the model
    runs: tuple[str, ...]  # of those characters
    is_owed: bool  # false for what a translation may well do without


class _Word(NamedTuple):
    shown: str  # to the model
    terms: tuple[_Term, ...] = ()
    pictures: tuple[str, ...] = ()  # emoji lead a model astray, so it is not shown them


class Carrier:
    """For one tokenizer and source language. `words` are always those of the source read."""

    def __init__(self, vocabulary: Vocabulary, source: Language) -> None:
        self._vocabulary, self._source = vocabulary, source
        self._word = lru_cache(_CACHED)(self._examine)

    def shown(self, word: str) -> str:
        """What the model gets of a source word."""
        return self._word(word).shown

    def restored(self, chunk: str, words: Sequence[str], target: str) -> str:
        """The chunk, with each term that it has as the model saw it, or without its sign."""
        for term in self._missing(words, target):
            forms = [regex.escape(term.seen)]
            bare = term.seen.replace(HOLE, "")
            others = "".join(words).replace(term.text, " ")
            if bare.isdecimal() and bare not in others and not regex.search(r"\p{Sc}", term.text):
                forms.append(bare)  # a currency's sign may yet follow its number
            elif len(bare) >= 4:
                forms.append(forms[0].replace(HOLE, r"\p{L}?"))
            if bare:
                chunk = regex.sub(_whole("|".join(forms)), term.text.replace("\\", r"\\"), chunk, 1)
        return chunk

    def copied(self, word: str, words: Sequence[str], target: str, *, loosely: bool) -> str | None:
        """A target word with its first hole filled from the source, where the letters beside agree.

        `loosely`, any character that is still missing will do.
        """
        left, _, right = word.partition(HOLE)
        sides = left.casefold(), right.partition(HOLE)[0].casefold()
        runs = _runs(self._terms(words))
        missing = list(_lacking(runs, target))
        opens_target = not (target + left).strip() and not right  # as `À` would
        known = _runs(self._terms(words[:1])) if opens_target else runs
        for run, beside in sorted(known, key=lambda pair: pair not in missing):
            agreeing = [own for own, side in zip(beside, sides, strict=True) if own == side]
            if len(agreeing) == 2 or len("".join(agreeing)) > 1:
                return left + run + right
        return left + missing[0][0] + right if loosely and missing else None

    def pictures_due(self, words: Sequence[str], target: str, place: float) -> list[str]:
        """Those that stand no further than `place` words into the source, and the target lacks."""
        due = (
            (picture, number)
            for number, word in enumerate(map(self._word, words))
            for picture in word.pictures
            if number + bool(word.shown) <= place
        )
        return [picture for picture, _ in _lacking(due, target)]

    def owed(self, words: Sequence[str], target: str) -> list[str]:
        """What a finished target lacks. Terms come in brackets, since their place is unknown."""
        terms = [f"({term.text})" for term in self._missing(words, target) if term.is_owed]
        return [*terms, *self.pictures_due(words, target, len(words))]

    def _terms(self, words: Sequence[str]) -> list[_Term]:
        return [term for word in words for term in self._word(word).terms]

    def _missing(self, words: Sequence[str], target: str) -> list[_Term]:
        runs = ((run, term) for term in self._terms(words) for run in term.runs)
        return list(dict.fromkeys(term for _, term in _lacking(runs, target)))

    def _examine(self, word: str) -> _Word:
        as_seen = self._vocabulary.as_seen
        if as_seen(word).strip() == word.strip():
            return _Word(word)
        # A letter per cluster: w(ord), o(dd), p(icture), i(nvisible) or a space for any other.
        clusters = regex.findall(r"\X", _BEFORE_A_FRACTION.sub(" ", word))
        kinds = "".join(map(self._kind, clusters))
        terms = []
        for term in regex.finditer("w*o[wo]*", kinds):
            own = clusters[term.start() : term.end()]
            text, runs = "".join(own), _stretches(own, term[0], "o+")
            terms.append(_Term(text, as_seen(text).strip(), runs, self._is_owed(text, runs)))
        shown = "".join(_stretches(clusters, kinds, "[^pi]+"))
        pictures = _stretches(clusters, kinds, "p+")
        return _Word(shown if shown.strip() else "", tuple(terms), pictures)

    def _kind(self, cluster: str) -> str:
        seen = self._vocabulary.as_seen(cluster).strip()
        if HOLE in seen and _INVISIBLE.fullmatch(cluster):
            return "i"
        if HOLE in seen or (seen != cluster and _NOT_TO_FOLD.match(cluster)):
            return "p" if HOLE in seen and _PICTURE.match(cluster) else "o"
        return "w" if cluster[0].isalnum() else " "

    def _is_owed(self, text: str, runs: Sequence[str]) -> bool:
        """An ordinary word is translated, so its letters need not come through."""
        odd = "".join(runs)
        if _PUNCTUATION.fullmatch(odd):
            return False
        if not all(unicodedata.category(character)[0] in "LM" for character in odd):
            return True
        is_lower_word = text.islower() and len(text) - len(odd) >= 3
        return not (is_lower_word or set(odd.lower()) <= lexicon.alphabet(self._source))


def _stretches(clusters: Sequence[str], kinds: str, pattern: str) -> tuple[str, ...]:
    """The text of each stretch whose kinds match."""
    found = regex.finditer(pattern, kinds)
    return tuple("".join(clusters[match.start() : match.end()]) for match in found)


def _lacking(texts: Iterable[tuple[str, T]], target: str) -> Iterator[tuple[str, T]]:
    """Those that are left when the target's have been counted off from the first."""
    seen: Counter[str] = Counter()
    for text, about in texts:
        seen[text] += 1
        if seen[text] > target.count(text):
            yield text, about


def _whole(pattern: str) -> str:
    return rf"(?<![\w{HOLE}])(?:{pattern})(?![\w{HOLE}])"


def _runs(terms: Sequence[_Term]) -> list[tuple[str, tuple[str, str]]]:
    """Each with the letters to its left and right."""
    found = []
    for term in terms:
        longest_first = sorted(term.runs, key=len, reverse=True)
        parts = regex.split("|".join(map(regex.escape, longest_first)), term.text)
        for run, left, right in zip(term.runs, parts, parts[1:], strict=False):
            beside = regex.search(f"{_LETTERS}$", left)[0], regex.match(_LETTERS, right)[0]
            found.append((run, (beside[0].casefold(), beside[1].casefold())))
    return found
