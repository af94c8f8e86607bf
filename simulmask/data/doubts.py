"""Signs that a corpus is not what its user takes it for."""

import warnings
from collections.abc import Iterator, Sequence

from simulmask.data.corpus import Corpus
from simulmask.text.languages import Language

_SAMPLE_CHARACTERS = 5000


def doubts(
    sources: Sequence[str],
    references: Sequence[str],
    source: Language | None,
    target: Language | None,
) -> Iterator[str]:
    """Warnings about line-aligned texts and their languages. Either may be missing."""
    if source and target and source.code == target.code:
        yield f"source_lang and target_lang are both {source.name}"
    pairs = [pair for pair in zip(sources, references, strict=False) if all(pair)]
    if 2 * (same := sum(one == other for one, other in pairs)) > len(pairs):
        yield f"source and reference are identical in {same} of {len(pairs)} lines"
    elif pairs and source and target:
        first, second = zip(*pairs, strict=True)
        if _is_rather(first, target, than=source) and _is_rather(second, source, than=target):
            yield (
                f"the source looks {target.name} and the reference {source.name}: are they swapped?"
            )


def likeliest_language(lines: Sequence[str]) -> Language:
    return Language.from_code(_ranked(lines)[0][0])


def _is_rather(lines: Sequence[str], language: Language, than: Language) -> bool:
    """False too for a language that the identifier does not know."""
    scores = dict(_ranked(lines))
    codes = language.base_code, than.base_code
    return all(code in scores for code in codes) and scores[codes[0]] > scores[codes[1]]


def _ranked(lines: Sequence[str]) -> list[tuple[str, float]]:
    import py3langid

    return py3langid.rank(" ".join(lines[:_SAMPLE_CHARACTERS])[:_SAMPLE_CHARACTERS])


def warn_of_doubts(corpus: Corpus, source: Language, target: Language) -> None:
    references = [] if corpus.is_speech else corpus.references or []
    pair = (None, None) if corpus.languages else (source, target)
    found = list(doubts(corpus.sources, references, *pair))
    if lines := corpus.half_empty_lines():
        found.insert(
            0, f"{len(lines)} line(s) are empty on one side only, the first being line {lines[0]}"
        )
    for doubt in found:
        warnings.warn(doubt, stacklevel=1)
