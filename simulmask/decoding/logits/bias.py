"""Bias on words of several tokens.

A positive bias goes on each token, given those before it, or the word would never be begun. A
negative one goes on the last only, which spares other words that begin alike.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from torch import Tensor

from simulmask.config.logits import Bias
from simulmask.decoding.branch import Branch
from simulmask.decoding.logits.cells import cells
from simulmask.text.units import Unit
from simulmask.text.vocabulary import Vocabulary

Ids = tuple[int, ...]
Words = tuple[str, ...]
_CACHED = 4096


def sequence_biases(biases: Iterable[Bias], vocabulary: Vocabulary) -> dict[Ids, float]:
    """What to add to each sequence's last token when the others precede it."""
    table: dict[Ids, float] = defaultdict(float)
    for bias in biases:
        if bias.text is None:
            spellings = [tuple(map(vocabulary.token, bias.ids or ()))]
        else:
            spellings = vocabulary.spellings(bias.text)
        for ids in {step for one in spellings for step in _steps(one, bias.amount)}:
            if ids[-1] not in vocabulary.end_ids:
                table[ids] += bias.amount
    return dict(table)


class GlossaryBias:
    """Biases a target term while its source term has been read more often than it was written.

    Terms match as whole words, whatever their case and the punctuation around them.
    """

    def __init__(
        self,
        terms: Iterable[tuple[str, str]],
        amount: float,
        vocabulary: Vocabulary,
        source_unit: Unit,
        target_unit: Unit,
    ) -> None:
        self._targets: dict[Words, list[str]] = defaultdict(list)
        for source, target in terms:
            self._targets[_words(source, source_unit)].append(target)
        self._lengths = {len(words) for words in self._targets if words}
        self._amount = amount
        self._vocabulary = vocabulary
        self._source_unit = source_unit
        self._target_unit = target_unit
        self._terms_in = lru_cache(_CACHED)(self._find_terms)
        self._spellings = lru_cache(_CACHED)(vocabulary.spellings)

    def __call__(self, scores: Tensor, branches: Sequence[Branch]) -> Tensor:
        tokens = [
            set(self._next_tokens(read, branch.target_ids))
            if (read := self._terms_in("".join(branch.words)))
            else ()
            for branch in branches
        ]
        if any(tokens):
            scores[cells(scores, tokens)] += self._amount
        return scores

    def _find_terms(self, source: str) -> Counter[Words]:
        words = _words(source, self._source_unit)
        grams = (gram for length in self._lengths for gram in _grams(words, length))
        return Counter(gram for gram in grams if gram in self._targets)

    def _next_tokens(self, read: Counter[Words], target: list[int]) -> Iterator[int]:
        text = self._vocabulary.decode(target)
        written = _words(text, self._target_unit)
        is_in_word = self._target_unit is Unit.WORD and text[-1:].isalnum()
        for source, count in read.items():
            terms = self._targets[source]
            wanted = {_words(term, self._target_unit) for term in terms}
            if sum(_grams(written, len(words)).count(words) for words in wanted) >= count:
                continue
            spellings = [ids for term in terms for ids in self._spellings(term)]
            for *before, token in (one for ids in spellings for one in _steps(ids, self._amount)):
                if before:
                    if target[-len(before) :] == before:
                        yield token
                elif not is_in_word or self._vocabulary.opens_word(token):
                    yield token


def _steps(ids: Ids, amount: float) -> list[Ids]:
    return [ids[:end] for end in range(1, len(ids) + 1)] if amount > 0 else [ids]


def _words(text: str, unit: Unit) -> Words:
    spaced = "".join(
        f" {one} " if unit is Unit.CHARACTER or unicodedata.category(one)[0] in "PS" else one
        for one in text.casefold().replace("’", "'")
    )
    return tuple(spaced.split())


def _grams(words: Words, length: int) -> list[Words]:
    return [words[start : start + length] for start in range(len(words) - length + 1)]
