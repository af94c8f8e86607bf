"""Evaluation on speech: each recording is heard as if it were played live."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from time import perf_counter

from simulmask.data.audio import RATE, Samples, audio_blocks
from simulmask.data.corpus import Corpus
from simulmask.decoding.results import Finished, Written
from simulmask.errors import InputError
from simulmask.evaluation.corpus import as_instance
from simulmask.scoring.instances import Instance
from simulmask.speech.transcriber import Transcriber
from simulmask.talks.documents import join_sentences
from simulmask.talks.talk import Talk
from simulmask.text.segmenter import Segmenter
from simulmask.text.units import unit_chunks
from simulmask.translator import Translator


def translate_recordings(
    translator: Translator,
    corpus: Corpus,
    indices: Iterable[int],
    ranks: int,
    *,
    transcriber: Transcriber,
    segmenter: Segmenter,
) -> Iterator[Instance]:
    unit = translator.setup.request.target.unit
    transcriber.whisper.load()  # before any clock runs
    for index in indices:
        started, path = perf_counter(), corpus.sources[index]
        hearing = _Hearing(transcriber, Talk(translator, segmenter, at_once=1))
        error = hearing.play(path)
        result = join_sentences(hearing.sentences, unit)
        result = replace(result, error=error or result.error)
        lasts = [last for _, last in unit_chunks([chunk.text for chunk in result.chunks], unit)]
        yield replace(
            as_instance(corpus, index, result, (perf_counter() - started) / ranks),
            source=[path],
            source_length=hearing.heard,
            transcript="".join(word for one in hearing.sentences for word in one.words).strip(),
            delays=[hearing.delays[last] for last in lasts],
            elapsed=[hearing.elapsed[last] for last in lasts],
        )


class _Hearing:
    """Times are in milliseconds, one per chunk. Work starts once its audio has been played and
    all earlier work is done, so a slow machine moves `elapsed` and nothing else."""

    def __init__(self, transcriber: Transcriber, talk: Talk) -> None:
        self.sentences: list[Finished] = []
        self.delays: list[float] = []
        self.elapsed: list[float] = []
        self.heard = self._clock = 0.0
        self._transcriber, self._talk = transcriber, talk

    def play(self, path: str) -> InputError | None:
        """Returns what was wrong with the file, if it broke off."""
        error = None
        try:
            for block in audio_blocks(path, self._transcriber.options.step):
                self.heard += 1000 * len(block) / RATE
                self._hear(block)
        except InputError as broken:
            error = broken
        self._hear(None)
        return error

    def _hear(self, block: Samples | None) -> None:
        start = max(self._clock, self.heard) - 1000 * perf_counter()
        for word in self._transcriber.close() if block is None else self._transcriber.feed(block):
            self._talk.feed(*word)
        if block is None:
            self._talk.end_sentence()
        for event in self._talk.catch_up():
            if isinstance(event, Written):
                self.delays.append(self.heard)
                self.elapsed.append(round(start + 1000 * perf_counter(), 2))
            elif isinstance(event, Finished):
                self.sentences.append(event)
        self._clock = start + 1000 * perf_counter()
