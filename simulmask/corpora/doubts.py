"""Signs that a corpus is not what its user takes it for."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from simulmask.corpora.corpus import Corpus
from simulmask.corpora.shift import find_shifts
from simulmask.text.languages import Language
from simulmask.warning import Doubt, warn

TALK_CHARACTERS = 3000  # far above any sentence
_SAMPLE_CHARACTERS = 5000
_CLEAR_CHARACTERS = 100  # from which on a text's language can be told
# Shares of a corpus's lines. Up to these, they are the noise that real corpora have.
_MOST_SHIFTED, _MOST_HALF_EMPTY = 0.005, 0.05


def check_in_step(corpus: Corpus, accept: Collection[str]) -> None:
    """Refuse a corpus whose references belong to other lines of the source."""
    for references in filter(None, (corpus.references, *corpus.more_references)):
        for lines in _lines_by_languages(corpus).values():
            lines = [line for line in lines if corpus.sources[line] and references[line]]
            sides = ([side[line] for line in lines] for side in (corpus.sources, references))
            if not (shifts := find_shifts(*sides) if lines else []):
                continue
            first, offset = shifts[0].start, shifts[0].offset
            problem = (
                f"source and reference are out of step from about "
                f"{corpus.label(lines[first + min(offset, 0)])}, where the translations stand "
                f"{abs(offset)} line(s) too {'late' if offset > 0 else 'early'}"
            )
            if sum(shift.lines for shift in shifts) > _MOST_SHIFTED * len(lines):
                Doubt.SHIFTED.refuse_unless(accept, problem, "mend the files")
            else:
                warn(f"{problem}; it concerns {shifts[0].lines} lines")


def check_sides(
    corpus: Corpus, source: Language | None, target: Language | None, accept: Collection[str]
) -> None:
    """Refuse references that are the source, or that have changed places with it."""
    for codes, lines in _lines_by_languages(corpus).items():
        own_source, own_target = (
            Language.from_code(code) if code else default
            for code, default in zip(codes, (source, target), strict=True)
        )
        if own_source and own_source == own_target:
            warn(f"source_lang and target_lang are both {own_source.name}")
        elif corpus.references and not corpus.is_speech:
            pairs = [(corpus.sources[line], corpus.references[line]) for line in lines]
            _check_pairs(list(filter(all, pairs)), own_source, own_target, accept)


def check_scorable(corpus: Corpus, accept: Collection[str]) -> None:
    """Refuse references against which a sentence's score would mean little."""
    if not corpus.references or corpus.segments:
        return
    rows = list(zip(corpus.references, *corpus.more_references, strict=True))
    if long := [line for line, row in enumerate(rows) if len(row[0]) > TALK_CHARACTERS]:
        problem = (
            f"the reference of {corpus.label(long[0])} is a whole talk, scored as one sentence"
        )
        Doubt.WHOLE_TALKS.refuse_unless(accept, problem, "give it a line for each sentence")
    if lone := [line for line, row in enumerate(rows) if any(row) != bool(corpus.sources[line])]:
        problem = (
            f"{len(lone)} line(s) are empty on one side only and count against the output, "
            f"the first being {corpus.label(lone[0])}"
        )
        if len(lone) > max(_MOST_HALF_EMPTY * len(rows), 1):
            Doubt.EMPTY_LINES.refuse_unless(accept, problem, "fill or remove them")
        else:
            warn(problem)


def likeliest_language(lines: Sequence[str]) -> Language:
    return Language.from_code(_ranked(lines)[0][0])


def is_another_language(lines: Sequence[str], language: Language) -> bool:
    """False where that cannot be told."""
    is_clear = sum(map(len, lines)) >= _CLEAR_CHARACTERS
    return is_clear and _is_rather(lines, likeliest_language(lines), than=language)


def _check_pairs(
    pairs: Sequence[tuple[str, str]],
    source: Language | None,
    target: Language | None,
    accept: Collection[str],
) -> None:
    if 2 * (same := sum(text == other for text, other in pairs)) > len(pairs):
        problem = f"source and reference are identical in {same} of {len(pairs)} lines"
        Doubt.IDENTICAL.refuse_unless(accept, problem, "give the translations as the reference")
    elif pairs and target:
        sources, references = zip(*pairs, strict=True)
        looks = [likeliest_language(side) for side in (sources, references)]
        # Between two languages alone, even nonsense looks like one of them.
        is_plain = looks[0].base_code == target.base_code or looks[1] == source
        source = source or looks[1]  # another system's log does not name it
        is_rather = _is_rather(sources, target, source) and _is_rather(references, source, target)
        if is_plain and is_rather:
            problem = f"the source looks {target.name} and the reference {source.name}"
            Doubt.SWAPPED.refuse_unless(accept, problem, "swap them, or their languages")


def _lines_by_languages(corpus: Corpus) -> dict[tuple[str, str], list[int]]:
    groups = defaultdict(list)
    for line, codes in enumerate(corpus.languages or [("", "")] * len(corpus.sources)):
        groups[codes].append(line)
    return groups


def _is_rather(lines: Sequence[str], language: Language, than: Language) -> bool:
    """False too for a language that the identifier does not know."""
    scores = dict(_ranked(lines))
    codes = language.base_code, than.base_code
    return all(code in scores for code in codes) and scores[codes[0]] > scores[codes[1]]


def _ranked(lines: Sequence[str]) -> list[tuple[str, float]]:
    import py3langid

    return py3langid.rank(" ".join(lines[:_SAMPLE_CHARACTERS])[:_SAMPLE_CHARACTERS])
