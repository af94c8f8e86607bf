"""Translating a corpus, in such a way that one sentence's trouble costs no other."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from time import perf_counter
from traceback import clear_frames

import torch

from simulmask.data.corpus import Corpus
from simulmask.data.documents import word_count
from simulmask.data.timestamps import parse_timestamps
from simulmask.decoding.results import Translation
from simulmask.errors import summary, users_traceback
from simulmask.models.setup import Setup
from simulmask.scoring.instances import Instance
from simulmask.scoring.quality import quality_metrics
from simulmask.talks.whole import document_completions, join_sentences
from simulmask.text.segmenter import Segmenter
from simulmask.text.units import Unit
from simulmask.translator import Translator, longest_first

Completions = Callable[[Iterable[tuple[int, str]]], Iterator[tuple[int, Translation]]]


def check_corpus(corpus: Corpus, setup: Setup, segmenter: Segmenter) -> None:
    """Raise now what would otherwise stop the run halfway."""
    for index, sentence in enumerate(corpus.sources if segmenter.keeps_lines else ()):
        source = setup.whole_source(sentence, corpus.label(index))
        _arrivals(corpus, index, len(source.words))
    if corpus.references:
        quality_metrics(setup.request.target)


def translate_corpus(
    translator: Translator,
    corpus: Corpus,
    indices: Iterable[int] | None = None,
    ranks: int = 1,
    segmenter: Segmenter | None = None,
) -> Iterator[Instance]:
    """In the order in which they finish. `ranks` processes spend the same time side by side.

    With a `segmenter`, each source is a whole document.
    """
    wanted = range(len(corpus.sources)) if indices is None else indices
    waiting = deque(longest_first(corpus.sources, wanted))
    completions: Completions = translator.completions
    if segmenter:
        completions = partial(document_completions, translator, segmenter)
    last = perf_counter()
    for index, result in _survive(translator, completions, corpus.sources, waiting):
        now = perf_counter()
        if isinstance(result, Exception):
            words = word_count(corpus.sources[index], translator.setup.request.source)
            result = replace(join_sentences([], Unit.WORD), source_length=words, error=result)
        yield as_instance(corpus, index, result, (now - last) / ranks)
        last = now


def _survive(
    translator: Translator, completions: Completions, sources: list[str], waiting: deque[int]
) -> Iterator[tuple[int, Translation | Exception]]:
    """When a whole step fails, its sentences start again: fewer at once, or one by one."""
    started: set[int] = set()

    def take() -> Iterator[tuple[int, str]]:
        while waiting:
            started.add(index := waiting.popleft())
            yield index, sources[index]

    while waiting:
        try:
            for index, result in completions(take()):
                started.remove(index)
                yield index, result
            return
        except Exception as error:
            clear_frames(error.__traceback__)  # or they would hold on to the step's tensors
            failure = error
        suspects, batch_size = sorted(started), translator.engine.scheduler.batch_size
        streams = min(len(translator.engine.scheduler.streams), batch_size)
        started.clear()
        if isinstance(failure, torch.OutOfMemoryError) and streams > 1:
            translator.restart(streams // 2)
            warnings.warn(f"out of memory: batch_size is now {streams // 2}", stacklevel=1)
            waiting.extendleft(reversed(suspects))
            continue
        translator.restart(batch_size)
        for index in suspects:
            if len(suspects) > 1:
                yield from _survive(translator, completions, sources, deque([index]))
            else:
                yield index, failure


def as_instance(corpus: Corpus, index: int, result: Translation, seconds: float) -> Instance:
    def milliseconds(clock: list[float]) -> list[float]:
        return [round(1000 * time, 2) for time in clock]

    return Instance(
        index=index,
        source=corpus.sources[index],
        source_length=result.source_length,
        reference=corpus.references[index] if corpus.references else None,
        prediction=result.text,
        delays=list(result.delays),
        capped=result.capped,
        unwritable_tokens=result.unwritable_tokens,
        computed_tokens=result.computed_tokens,
        reencoded_tokens=result.reencoded_tokens,
        backtracked_tokens=result.backtracked_tokens,
        more_references=[column[index] for column in corpus.more_references] or None,
        hypotheses=list(map(asdict, result.hypotheses)) or None,
        error=summary(result.error) if result.error else None,
        traceback=users_traceback(result.error) if result.error else None,
        segments=corpus.segments[index] if corpus.segments else None,
        source_ms=_arrivals(corpus, index, result.source_length),
        read_clock_ms=milliseconds(result.timing.reads),
        write_clock_ms=milliseconds(result.timing.writes),
        streams=result.timing.streams,
        seconds=round(seconds, 6),
    )


def _arrivals(corpus: Corpus, index: int, words: int) -> list[float] | None:
    lines = corpus.timestamps
    return parse_timestamps(lines[index], words, corpus.row(index)) if lines else None
