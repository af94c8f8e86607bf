"""Translating a corpus, in such a way that one sentence's trouble costs no other."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from time import perf_counter

import torch

from simulmask.data.corpus import Corpus
from simulmask.data.timestamps import parse_timestamps
from simulmask.decoding.results import Translation
from simulmask.errors import InputError, first_line
from simulmask.models.setup import Setup
from simulmask.scoring.instances import Instance
from simulmask.scoring.quality import quality_metrics
from simulmask.translator import Translator, longest_first


def check_corpus(corpus: Corpus, setup: Setup) -> None:
    """Raise now what would otherwise stop the run halfway."""
    for index, sentence in enumerate(corpus.sources):
        source = setup.whole_source(sentence, corpus.label(index))
        _arrivals(corpus, index, len(source.words))
    if corpus.references:
        quality_metrics(setup.request.target)


def translate_corpus(
    translator: Translator, corpus: Corpus, indices: Iterable[int] | None = None, ranks: int = 1
) -> Iterator[Instance]:
    """In the order in which they finish. `ranks` processes spend the same time side by side."""
    wanted = range(len(corpus.sources)) if indices is None else indices
    last = perf_counter()
    for index, result in _survive(
        translator, corpus.sources, deque(longest_first(corpus.sources, wanted))
    ):
        now = perf_counter()
        yield _instance(corpus, index, result, (now - last) / ranks)
        last = now


def _survive(
    translator: Translator, sources: list[str], waiting: deque[int]
) -> Iterator[tuple[int, Translation]]:
    """When a whole step fails, its sentences start again: fewer at once, or one by one."""
    started: set[int] = set()

    def take() -> Iterator[tuple[int, str]]:
        while waiting:
            started.add(index := waiting.popleft())
            yield index, sources[index]

    while waiting:
        try:
            for index, result in translator.completions(take()):
                started.remove(index)
                yield index, result
            return
        except Exception as error:
            failure = error.with_traceback(None)  # which would hold on to the step's tensors
        suspects, batch_size = sorted(started), translator.engine.scheduler.batch_size
        started.clear()
        if isinstance(failure, torch.OutOfMemoryError) and len(suspects) > 1:
            translator.restart(len(suspects) // 2)
            warnings.warn(f"out of memory: batch_size is now {len(suspects) // 2}", stacklevel=1)
            waiting.extendleft(reversed(suspects))
            continue
        translator.restart(batch_size)
        for index in suspects:
            if len(suspects) > 1:
                yield from _survive(translator, sources, deque([index]))
            else:
                source = translator.setup.whole_source(sources[index], "")
                unstarted = translator.decoder.stream(source, translator.policy)
                unstarted.error = failure
                yield index, unstarted.result()


def _instance(corpus: Corpus, index: int, result: Translation, seconds: float) -> Instance:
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
        error=first_line(result.error) if result.error else None,
        source_ms=_arrivals(corpus, index, result.source_length),
        read_clock_ms=milliseconds(result.timing.reads),
        write_clock_ms=milliseconds(result.timing.writes),
        streams=result.timing.streams,
        seconds=round(seconds, 6),
    )


def _arrivals(corpus: Corpus, index: int, words: int) -> list[float] | None:
    if corpus.timestamps is None:
        return None
    try:
        return parse_timestamps(corpus.timestamps[index], words)
    except InputError as error:
        raise InputError(f"line {index + 1} of the timestamps: {error}") from None
