"""Whole documents, translated as talks, and their sentences joined into one result."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import accumulate

from simulmask.decoding.results import Chunk, Finished, Timing, Translation
from simulmask.talks.talk import Talk
from simulmask.text.revisions import Revision, last_changes
from simulmask.text.segmenter import Segmenter
from simulmask.text.units import Unit, unit_chunks
from simulmask.translator import Translator


def document_sentences(
    translator: Translator, segmenter: Segmenter, numbered: Iterable[tuple[int, str]]
) -> Generator[tuple[int, list[Finished]], None, None]:
    """In the order in which they finish. Another document starts whenever the batch has room."""
    waiting = iter(numbered)
    live: dict[int, tuple[Talk, list[Finished]]] = {}

    def advance(talk: Talk, done: list[Finished]) -> None:
        done += (event for event in talk.advance() if isinstance(event, Finished))

    try:
        while True:
            while (translator.has_room or not live) and (document := next(waiting, None)):
                index, text = document
                talk = Talk(translator, segmenter, simulated=True)
                talk.feed(text)
                talk.end_sentence()
                live[index] = talk, []
                advance(*live[index])
            if not live:
                return
            translator.step()
            for index, (talk, done) in list(live.items()):
                advance(talk, done)
                if talk.is_idle:
                    del live[index]
                    yield index, done
    finally:
        for talk, _ in live.values():
            talk.cancel()


def join_sentences(sentences: Sequence[Finished], unit: Unit) -> Translation:
    """The clocks run as if each sentence had been translated after the one before."""
    results = [sentence.translation for sentence in sentences]
    chunks: list[Chunk] = []
    for sentence in sentences:
        for index, chunk in enumerate(sentence.chunks):
            gap = unit.gap if chunks and not index else ""
            chunks.append(Chunk(gap + chunk.text, chunk.delay))
    texts = [chunk.text for chunk in chunks]
    starts = list(accumulate((one.timing.total for one in results), initial=0.0))
    timings = list(zip(starts, (one.timing for one in results), strict=False))
    revisions = None
    if any(one.revisions is not None for one in results):
        revisions = list(_joined_revisions(results, starts))
    return Translation(
        text="".join(texts),
        delays=[chunks[last].delay for _, last in unit_chunks(texts, unit)],
        chunks=chunks,
        source_length=sum(one.source_length for one in results),
        capped=any(one.capped for one in results),
        unwritable_tokens=sum(one.unwritable_tokens for one in results),
        computed_tokens=sum(one.computed_tokens for one in results),
        reencoded_tokens=sum(one.reencoded_tokens for one in results),
        backtracked_tokens=sum(one.backtracked_tokens for one in results),
        hypotheses=[],
        timing=Timing(
            [start + time for start, timing in timings for time in timing.reads],
            [start + time for start, timing in timings for time in timing.writes],
            max((timing.streams for _, timing in timings), default=0),
            starts[-1],
        ),
        error=next((one.error for one in results if one.error), None),
        revisions=revisions,
        last_changes=None if revisions is None else last_changes(revisions, unit),
    )


def _joined_revisions(results: Sequence[Translation], starts: list[float]) -> Iterator[Revision]:
    read = written = 0
    for result, start in zip(results, starts, strict=False):
        for one in result.revisions or ():
            clock = round(one["clock"] + 1000 * start, 2)
            yield {
                **one,
                "delay": one["delay"] + read,
                "clock": clock,
                "kept": one["kept"] + written,
            }
        read, written = read + result.source_length, written + len(result.delays)
