"""Whole documents, translated as talks, and their sentences joined into one result."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import accumulate

from simulmask.decoding.results import Chunk, Finished, Timing, Translation
from simulmask.talks.talk import Talk
from simulmask.text.revisions import Revision, last_changes
from simulmask.text.segmenter import Segmenter
from simulmask.text.timed import TimedText
from simulmask.text.units import Unit, unit_chunks
from simulmask.translator import Translator


def document_sentences(
    translator: Translator,
    segmenter: Segmenter,
    numbered: Iterable[tuple[int, str | Iterable[TimedText]]],
    about: Callable[[int], str | None] = lambda _: None,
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
                talk = Talk(translator, segmenter, simulated=True, about=about(index))
                for piece in [TimedText(text)] if isinstance(text, str) else text:
                    talk.feed(*piece)
                talk.end_sentence()
                live[index] = talk, []
                advance(*live[index])
            if not live:
                return
            translator.step()
            for index, (talk, done) in list(live.items()):
                advance(talk, done)
                if talk.is_idle:
                    talk.cancel()  # or its window would stay in the cache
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
    starts = list(accumulate((result.timing.total for result in results), initial=0.0))
    timings = list(zip(starts, (result.timing for result in results), strict=False))
    revisions = None
    if any(result.revisions is not None for result in results):
        revisions = list(_joined_revisions(results, starts))
    return Translation(
        text="".join(texts),
        delays=[chunks[last].delay for _, last in unit_chunks(texts, unit)],
        chunks=chunks,
        source_length=sum(result.source_length for result in results),
        capped=any(result.capped for result in results),
        unwritable_tokens=sum(result.unwritable_tokens for result in results),
        computed_tokens=sum(result.computed_tokens for result in results),
        reencoded_tokens=sum(result.reencoded_tokens for result in results),
        backtracked_tokens=sum(result.backtracked_tokens for result in results),
        hypotheses=[],
        timing=Timing(
            [start + time for start, timing in timings for time in timing.reads],
            [start + time for start, timing in timings for time in timing.writes],
            max((timing.streams for _, timing in timings), default=0),
            starts[-1],
        ),
        error=next((result.error for result in results if result.error), None),
        protections=dict(sum((Counter(result.protections) for result in results), Counter())),
        revisions=revisions,
        last_changes=None if revisions is None else last_changes(revisions, unit),
    )


def _joined_revisions(results: Sequence[Translation], starts: list[float]) -> Iterator[Revision]:
    read = written = 0
    for result, start in zip(results, starts, strict=False):
        for revision in result.revisions or ():
            clock = round(revision["clock"] + 1000 * start, 2)
            yield {
                **revision,
                "delay": revision["delay"] + read,
                "clock": clock,
                "kept": revision["kept"] + written,
            }
        read, written = read + result.source_length, written + len(result.delays)
