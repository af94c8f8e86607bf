"""Turns that are given as data, as the alignment that makes a schedule follow them."""

from dataclasses import replace
from itertools import accumulate

from simulmask.corpora.corpus import Corpus
from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.text.units import Unit, clean, count_units
from simulmask.training.pairs import in_languages


def with_turns(corpus: Corpus, mark: str, setup: Setup) -> Corpus:
    """Its texts lose the marks. A target's turn is linked to the last word of the source's."""
    if not any(mark in source for source in corpus.sources):
        raise InputError(f"data.turns: no source in {corpus.name} has a {mark!r}")
    pairs = corpus.with_default_languages(setup.task.source, setup.task.target).languages
    rows = []
    for line, texts in enumerate(zip(corpus.sources, corpus.references or (), strict=True)):
        task = (in_languages(setup, *pairs[line]) if pairs else setup).task
        (source, read), (target, written) = (
            _joined(text.split(mark), side.unit)
            for text, side in zip(texts, (task.source, task.target), strict=True)
        )
        if source and target and len(read) != len(written):
            raise InputError(
                f"{corpus.label(line)} has {len(read)} source turns, but {len(written)} of target"
            )
        turns = zip(read, [0, *written], written, strict=False)
        links = [f"{words - 1}-{start}" for words, start, end in turns if words and start < end]
        rows.append((source, target, " ".join(links)))
    sources, references, alignments = map(list, zip(*rows, strict=True))
    return replace(corpus, sources=sources, references=references, alignments=alignments)


def _joined(turns: list[str], unit: Unit) -> tuple[str, list[int]]:
    """The text, and how many words it has up to the end of each turn."""
    texts = list(accumulate(map(clean, turns), lambda text, turn: clean(text + unit.gap + turn)))
    return texts[-1], [count_units(text, unit) for text in texts]
