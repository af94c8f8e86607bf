"""Whole documents, translated as talks and given back as one result each."""

from collections.abc import Generator, Iterable, Sequence
from itertools import accumulate

from simulmask.decoding.results import Chunk, Finished, Timing, Translation
from simulmask.talks.talk import Talk
from simulmask.text.segmenter import Segmenter
from simulmask.text.units import Unit, unit_chunks
from simulmask.translator import Translator


def document_completions(
    translator: Translator, segmenter: Segmenter, numbered: Iterable[tuple[int, str]]
) -> Generator[tuple[int, Translation], None, None]:
    """As `Translator.completions`. Another document starts whenever the batch has room."""
    waiting, unit = iter(numbered), translator.setup.request.target.unit
    live: dict[int, tuple[Talk, list[Finished]]] = {}

    def advance(talk: Talk, done: list[Finished]) -> None:
        done += (event for event in talk.advance() if isinstance(event, Finished))

    try:
        while True:
            while (translator.has_room or not live) and (document := next(waiting, None)):
                index, text = document
                talk = Talk(translator, segmenter)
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
                    yield index, join_sentences(done, unit)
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
    )
