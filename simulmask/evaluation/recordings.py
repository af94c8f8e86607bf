"""Evaluation on speech: each recording, or each segment, is heard as if it were played live."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from simulmask.corpora.corpus import Corpus
from simulmask.decoding.results import Finished, Written
from simulmask.errors import InputError
from simulmask.evaluation.corpus import as_instance, lines_to_translate
from simulmask.evaluation.hearing import Hearing
from simulmask.media.audio import MOST_AT_ONCE, RATE, Samples, audio_blocks
from simulmask.scoring.instances import HeardSentence, Instance, Recognition
from simulmask.speech.recogniser import Recogniser, Recording
from simulmask.talks.documents import join_sentences
from simulmask.talks.talk import Talk
from simulmask.text.revisions import Revision, last_changes
from simulmask.text.segmenter import Segmenter
from simulmask.text.timed import Moment
from simulmask.text.units import Unit, unit_chunks
from simulmask.translator import Translator


@dataclass(frozen=True)
class Recordings:
    recogniser: Recogniser
    segmenter: Segmenter
    step: float  # seconds of sound at a time
    catches_up: bool
    said: Corpus | None = None  # its references are the true transcripts

    def translate(
        self, translator: Translator, corpus: Corpus, indices: Iterable[int], ranks: int
    ) -> Iterator[Instance]:
        self.recogniser.load(translator.setup.task.source)  # before any clock runs
        wanted = set(indices)
        talks = [[index] for index in sorted(wanted)]
        if corpus.clips and self.segmenter.context:
            talks = lines_to_translate(corpus, wanted)
        for lines in talks:
            talk = Talk(translator, self.segmenter, at_once=1, about=corpus.about(lines[0]))
            for index in lines:
                instance = self._instance(talk, corpus, index, ranks)
                if translator.settings.tail_mask is None:
                    instance = replace(instance, revisions=None)
                yield from [instance] * (index in wanted)
            talk.cancel()

    def _instance(self, talk: Talk, corpus: Corpus, index: int, ranks: int) -> Instance:
        started, path, task = perf_counter(), corpus.sources[index], talk.setup.task
        clip = Moment(*(time / 1000 for time in corpus.clips[index])) if corpus.clips else None
        recording = Recording(task.source, path, clip.start if clip else 0)
        hearing = Hearing(self.recogniser.listener(recording), talk)
        playback = Playback(hearing, self.step, catches_up=self.catches_up)
        error = playback.play(audio_blocks(path, self.step, clip))
        result = join_sentences(playback.sentences, unit := task.target.unit)
        result = replace(result, error=error or result.error)
        chunks = unit_chunks([chunk.text for chunk in result.chunks], unit)
        times = [playback.times[last] for _, last in chunks]
        if result.revisions is not None:
            times = [
                (change["delay"], change["clock"])
                for change in last_changes(playback.revisions, unit)
            ]
        words = (word for sentence in playback.sentences for word in sentence.words)
        has_words = not talk.setup.family.hears
        return replace(
            as_instance(corpus, index, result, (perf_counter() - started) / ranks),
            source=[path],
            source_length=playback.heard,
            transcript="".join(words).strip() if has_words else None,
            heard=None if clip or not has_words else list(map(_heard, playback.sentences)),
            delays=[delay for delay, _ in times],
            elapsed=[elapsed for _, elapsed in times],
            revisions=playback.revisions,
            recognition=self._recognition(playback.words, index, task.source.unit),
            joined_steps=playback.joined_steps if self.catches_up else None,
        )

    def _recognition(
        self, words: list[tuple[str, float]], index: int, unit: Unit
    ) -> Recognition | None:
        if not (self.said and self.said.references):
            return None
        texts = [text for text, _ in words]
        return Recognition(
            heard="".join(texts).strip(),
            delays=[words[last][1] for _, last in unit_chunks(texts, unit)],
            said=self.said.references[index],
            segments=self.said.segments[index] if self.said.segments else None,
        )


def _heard(sentence: Finished) -> HeardSentence:
    ends = [round(1000 * moment.end, 2) for moment in sentence.moments]
    written = len(sentence.translation.delays)
    return HeardSentence(words=list(sentence.words), ends_ms=ends, written=written)


class Playback:
    """Sound on a simulated clock, in milliseconds. Work starts once its sound has been played and
    all earlier work is done. Unless it `catches_up`, a slow machine moves nothing but the clock."""

    def __init__(self, hearing: Hearing, step: float, *, catches_up: bool) -> None:
        self.sentences: list[Finished] = []
        self.times: list[tuple[float, float]] = []  # per chunk: the sound heard, and the clock
        self.revisions: list[Revision] = []
        self.words: list[tuple[str, float]] = []  # the recogniser's, with the sound heard
        self.heard = self._clock = 0.0
        self.joined_steps = 0
        self._hearing, self._step = hearing, 1000 * step
        self._most_blocks = int(MOST_AT_ONCE / step) if catches_up else 1

    def play(self, blocks: Iterable[Samples]) -> InputError | None:
        """To the recording's end. Returns what was wrong with the file, if it broke off."""
        error = None
        try:
            self.go_on(blocks)
        except InputError as broken:
            error = broken
        self._hear(None)
        return error

    def go_on(self, blocks: Iterable[Samples]) -> None:
        """Blocks of a step each. Those that the clock has passed are heard together."""
        for waiting in self._waiting(blocks):
            sound = np.concatenate(waiting)
            self.heard += 1000 * len(sound) / RATE
            self.joined_steps += len(waiting) - 1
            self._hear(sound)

    def _waiting(self, blocks: Iterable[Samples]) -> Iterator[list[Samples]]:
        held: list[Samples] = []
        try:
            for block in blocks:
                if held and not self._joins(held, block):
                    yield held
                    held = []
                held.append(block)
        except InputError:
            yield from filter(None, [held])
            raise
        yield from filter(None, [held])

    def _joins(self, held: list[Samples], block: Samples) -> bool:
        # A file's last scrap is past on any machine, so it counts as a whole step.
        end = self.heard + (len(held) + 1) * self._step
        return len(block) > 0 and len(held) < self._most_blocks and end <= self._clock

    def _hear(self, block: Samples | None) -> None:
        start = max(self._clock, self.heard) - 1000 * perf_counter()
        for event in self._hearing.hear(block):
            if isinstance(event, Written):
                self.times.append((self.heard, round(start + 1000 * perf_counter(), 2)))
            elif isinstance(event, Finished):
                self.sentences.append(event)
        self.words += ((word, self.heard) for word in self._hearing.words)
        self._clock = start + 1000 * perf_counter()
        if revision := self._hearing.captions.refresh(self.heard, round(self._clock, 2)):
            self.revisions.append(revision)
