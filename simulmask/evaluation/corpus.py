"""From a corpus of text to the instances of a log."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import lru_cache
from time import perf_counter
from typing import Any

from simulmask.corpora.corpus import Corpus
from simulmask.corpora.documents import document_lines
from simulmask.corpora.timestamps import parse_timestamps
from simulmask.decoding.results import Translation
from simulmask.errors import InputError, summary, users_traceback
from simulmask.media.subtitles.passages import pieces_of
from simulmask.models.setup import Setup
from simulmask.scoring.instances import Instance
from simulmask.scoring.quality import quality_metrics
from simulmask.talks.documents import document_sentences, join_sentences
from simulmask.talks.marks import Marker
from simulmask.text.segmenter import LONGEST_WORD, Segmenter
from simulmask.text.timed import Moment, TimedText
from simulmask.text.units import Unit, split_units
from simulmask.translator import Sentence, Translator, longest_first

_SLOW_WORD = 0.7  # seconds


def check_corpus(corpus: Corpus, setup: Setup, segmenter: Segmenter) -> None:
    """Raise now what would otherwise stop the run halfway."""
    setups: dict[tuple[str, str] | None, Setup] = {None: setup}
    are_sentences = segmenter.keeps_lines and not corpus.is_speech
    if segmenter.keeps_lines and segmenter.context:
        if not corpus.docids:
            raise InputError(
                "segment.context needs segment=auto, or documents: data.docids or data.segments"
            )
        corpus.require_one_pair(setup.task.source, setup.task.target, "segment.context")
    if segmenter.context or not are_sentences:
        setup.varied(fields={})
    with_about = lru_cache(lambda own, about: own.amended(about=about) if about else own)
    for index, sentence in enumerate(corpus.sources if are_sentences else ()):
        try:
            if (
                pair := corpus.languages[index] if corpus.languages else None
            ) not in setups and pair:
                setups[pair] = setup.varied(*pair, None)
            own = setups[pair].varied(fields=_fields(corpus, index, setup))
            own = with_about(own, corpus.about(index))
        except InputError as error:
            raise InputError(f"{corpus.label(index)}: {error}") from None
        source = own.whole_source(sentence, corpus.label(index))
        _arrivals(corpus, index, len(source.words))
    for checked in setups.values() if corpus.references else ():
        quality_metrics(checked.task.target)


def translate_corpus(
    translator: Translator,
    corpus: Corpus,
    indices: Iterable[int] | None = None,
    ranks: int = 1,
    segmenter: Segmenter | None = None,
) -> Iterator[Instance]:
    """In the order in which they finish. `ranks` processes spend the same time side by side.

    With a `segmenter` that does not keep lines, each source is a whole document.
    """
    sources = corpus.sources
    order = longest_first(sources, range(len(sources)) if indices is None else indices)
    results: Iterator[tuple[int, Translation]]
    if segmenter and corpus.passages:
        results = _subtitles(translator, segmenter, corpus, order)
    elif segmenter and not segmenter.keeps_lines:
        task = translator.setup.task
        documents = ((index, _document(corpus, index, task.source.unit)) for index in order)
        talks = document_sentences(translator, segmenter, documents, corpus.about)
        results = ((index, join_sentences(done, task.target.unit)) for index, done in talks)
    elif segmenter and segmenter.context:
        results = _lines_in_context(translator, segmenter, corpus, set(order))
    else:
        order.sort(key=lambda index: corpus.about(index) or "")  # so that each is encoded once
        results = translator.completions((n, _sentence(corpus, n, translator.setup)) for n in order)
    last = perf_counter()
    for index, result in results:
        now = perf_counter()
        yield as_instance(corpus, index, result, (now - last) / ranks)
        last = now


def _document(corpus: Corpus, index: int, unit: Unit) -> str | list[TimedText]:
    """Timestamps say only when a word ended, so a pause shows as an overlong word."""
    words = split_units(corpus.sources[index], unit, LONGEST_WORD) if corpus.timestamps else []
    if not (words and (ends := _arrivals(corpus, index, len(words)))):
        return corpus.sources[index]
    return [
        TimedText(word + unit.gap, Moment(end / 1000 - _SLOW_WORD, end / 1000))
        for word, end in zip(words, ends, strict=True)
    ]


def _subtitles(
    translator: Translator, segmenter: Segmenter, corpus: Corpus, order: list[int]
) -> Iterator[tuple[int, Translation]]:
    task, files = translator.setup.task, corpus.passages or []
    talks = ((index, pieces_of(files[index])) for index in order)
    for index, sentences in document_sentences(translator, segmenter, talks, corpus.about):
        marker = Marker(files[index], task.source.unit, task.target.unit)
        yield index, join_sentences(list(map(marker.marked, sentences)), task.target.unit)


def _lines_in_context(
    translator: Translator, segmenter: Segmenter, corpus: Corpus, wanted: set[int]
) -> Iterator[tuple[int, Translation]]:
    documents = {lines[0]: lines for lines in lines_to_translate(corpus, wanted)}
    texts = (
        (first, "".join(f"{corpus.sources[line]}\n" for line in lines))
        for first, lines in documents.items()
    )
    for first, sentences in document_sentences(translator, segmenter, texts, corpus.about):
        pairs = zip(documents[first], sentences, strict=True)
        yield from ((line, sentence.translation) for line, sentence in pairs if line in wanted)


def lines_to_translate(corpus: Corpus, wanted: set[int]) -> list[list[int]]:
    """Per document, those wanted and all before them, which are their context."""
    documents = document_lines(corpus.docids or [""] * len(corpus.sources))
    lasts = (max(wanted.intersection(lines), default=-1) for lines in documents)
    return [
        [*range(lines[0], last + 1)]
        for lines, last in zip(documents, lasts, strict=True)
        if last >= 0
    ]


def _sentence(corpus: Corpus, index: int, setup: Setup) -> Sentence:
    texts = {"fields": _fields(corpus, index, setup), "about": corpus.about(index)}
    return corpus.sources[index], _languages(corpus, index) | texts


def _fields(corpus: Corpus, index: int, setup: Setup) -> dict[str, str]:
    return corpus.fields_of(index, setup.task.wording.field_names)


def _languages(corpus: Corpus, index: int) -> dict[str, Any]:
    pair = corpus.languages[index] if corpus.languages else ()
    return dict(zip(("source_lang", "target_lang"), pair, strict=False))


def as_instance(corpus: Corpus, index: int, result: Translation, seconds: float) -> Instance:
    def milliseconds(clock: list[float]) -> list[float]:
        return [round(1000 * time, 2) for time in clock]

    delays: list[float] = list(result.delays)
    clocks = milliseconds(result.timing.writes)
    if (changes := result.last_changes) is not None:
        delays, clocks = (
            [change["delay"] for change in changes],
            [change["clock"] for change in changes],
        )
    return Instance(
        index=index,
        source=corpus.sources[index],
        source_length=result.source_length,
        reference=corpus.references[index] if corpus.references else None,
        prediction=result.text,
        delays=delays,
        revisions=result.revisions,
        capped=result.capped,
        unwritable_tokens=result.unwritable_tokens,
        protections=result.protections or None,
        computed_tokens=result.computed_tokens,
        reencoded_tokens=result.reencoded_tokens,
        backtracked_tokens=result.backtracked_tokens,
        more_references=[column[index] for column in corpus.more_references] or None,
        hypotheses=list(map(asdict, result.hypotheses)) or None,
        error=summary(result.error) if result.error else None,
        traceback=users_traceback(result.error) if result.error else None,
        fields=corpus.fields_of(index) or None,
        segments=corpus.segments[index] if corpus.segments else None,
        source_ms=_arrivals(corpus, index, result.source_length),
        read_clock_ms=milliseconds(result.timing.reads),
        write_clock_ms=clocks,
        streams=result.timing.streams,
        seconds=round(seconds, 6),
        **_languages(corpus, index),
    )


def _arrivals(corpus: Corpus, index: int, words: int) -> list[float] | None:
    lines = corpus.timestamps
    return parse_timestamps(lines[index], words, corpus.row(index)) if lines else None
