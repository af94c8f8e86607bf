"""Streaming Whisper: a window that grows, words that are committed, and cuts.

Committed words are forced as the start of each later pass, so none can come twice.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simulmask.config.speech import MAX_STEP, Commit, SpeechOptions
from simulmask.media.audio import RATE, Samples
from simulmask.speech.recogniser import Listener
from simulmask.speech.voice import Voice
from simulmask.speech.whisper import Whisper, Word
from simulmask.text.timed import Moment, TimedText

# In seconds.
_LONGEST_WINDOW = 25.0  # a step more still fits Whisper's 30
_LEAD_IN = 0.2  # kept before the first speech
_LEAST_SPEECH = 0.15  # anything shorter is a click
_NOISE_KEPT = 3.0  # of a window in which no word was heard
_STAMP_ERROR = 0.3
_VALLEY, _HOP = 0.1, 0.02  # the quiet around a cut, and from one place that is tried to the next


class Transcriber(Listener):
    """After `close` it is ready for another recording."""

    def __init__(
        self, whisper: Whisper, options: SpeechOptions, prompt: Sequence[int] = ()
    ) -> None:
        self.options = options
        self.whisper, self._prompt = whisper, prompt
        self._reset()

    def _reset(self) -> None:
        self._audio: Samples = np.zeros(0, np.float32)
        self._voice = Voice()
        self._offset = self._unheard = 0  # in samples
        self._committed: list[Word] = []  # those whose sound is in the window
        self._tentative: list[Word] = []
        self._settled: list[TimedText] = []
        self._spoken_until = 0.0

    def feed(self, samples: Samples) -> list[TimedText]:
        """The words that are now settled. More than a step of audio at once takes fewer passes."""
        most = _samples(MAX_STEP)
        for start in range(0, len(samples), most):
            block = samples[start : start + most]
            self._audio = np.concatenate([self._audio, block])
            self._voice.feed(block)
            self._unheard += len(block)
            if self._unheard >= _samples(0.9 * self.options.step):  # resampled blocks vary a little
                self._unheard = 0
                self._update()
        settled, self._settled = self._settled, []
        return settled

    def close(self) -> list[TimedText]:
        self._cut_at_pauses()
        self._commit_up_to(len(self._audio))
        settled = self._settled
        self._reset()
        return settled

    @property
    def window_seconds(self) -> float:
        return len(self._audio) / RATE

    def _update(self) -> None:
        self._cut_at_pauses()
        if self.window_seconds >= _LONGEST_WINDOW:
            # The last words are not committed, so that is a safe place to cut.
            end = len(self._audio)
            start = end - _samples(2 * self.options.step)
            if self.options.commit == Commit.ATTENTION:
                start = max(start, _samples(self._spoken_until) - self._offset)
            self._commit_up_to(_quietest(self._audio, start, end))
        elif self._has_speech(len(self._audio)):
            self._commit_sure(self.whisper.hear(self._audio, self._committed, self._prompt).words)
            if self.window_seconds > self.options.window:
                self._trim()

    def _cut_at_pauses(self) -> None:
        while True:
            if not self._committed:
                self._drop(max(self._voice.onset - self._offset - _samples(_LEAD_IN), 0))
            if (pause := self._voice.first_pause(self.options.pause)) is None:
                return
            self._commit_up_to(pause - self._offset)

    def _has_speech(self, end: int) -> bool:
        return self._voice.seconds_before(self._offset + end) >= _LEAST_SPEECH

    def _commit_sure(self, words: list[Word]) -> None:
        """Never the last word: its ending and punctuation depend on what follows."""
        if self.options.commit == Commit.ATTENTION:
            latest = self.window_seconds - self.options.margin
            verdicts = [word.attended <= latest for word in words]
        else:
            verdicts = [_bare(a) == _bare(b) for a, b in zip(words, self._tentative, strict=False)]
        sure = len(list(takewhile(bool, verdicts[: len(words) - 1])))
        self._commit(words[:sure])
        self._tentative = words[sure:]

    def _commit_up_to(self, end: int) -> None:
        """Take whatever is heard before `end`, and start a new window there."""
        while self._has_speech(end):
            words, resume_at = self.whisper.hear(self._audio[:end], self._committed, self._prompt)
            self._commit(words)
            self._committed = []
            if not resume_at or _samples(resume_at + _STAMP_ERROR) >= end:
                break
            self._drop(_samples(resume_at))
            end -= _samples(resume_at)
        self._drop(end)
        self._committed, self._tentative = [], []

    def _trim(self) -> None:
        """Cut before a segment that has committed words, which then anchor the next pass."""
        if not (self._committed or self._tentative):
            self._drop(max(len(self._audio) - _samples(_NOISE_KEPT), 0))
        starts = [index for index, word in enumerate(self._committed[:-1]) if index and word.stamps]
        if not starts:
            return
        kept = self._committed[starts[-1] :]
        stamps = kept[0].stamps
        around = _samples(stamps[0] - _STAMP_ERROR), _samples(stamps[-1] + _STAMP_ERROR)
        if around[1] < len(self._audio):
            cut = max(_quietest(self._audio, *around), 0)
            self._drop(cut)
            shifted = [
                replace(word, stamps=tuple(max(stamp - cut / RATE, 0) for stamp in word.stamps))
                for word in kept[1:]
            ]
            self._committed = [replace(kept[0], stamps=(0.0,)), *shifted]

    def _commit(self, words: list[Word]) -> None:
        self._committed += words
        for word in words:
            start, end = (self._offset / RATE + time for time in word.moment)
            start = max(start, self._spoken_until)
            self._spoken_until = max(start, end)
            text = word.text + self.whisper.unit.gap
            self._settled.append(TimedText(text, Moment(start, self._spoken_until)))

    def _drop(self, samples: int) -> None:
        self._audio = self._audio[samples:]
        self._offset += samples
        self._voice.forget(self._offset)


def _quietest(audio: Samples, start: int, end: int) -> int:
    """A place between two words. The voice detector does not see so short a gap."""
    hop, valley, first = _samples(_HOP), _samples(_VALLEY), max(start, 0)
    if len(stretch := audio[first:end]) < valley:
        return (start + end) // 2
    levels = sliding_window_view(stretch, valley)[::hop].std(axis=1)
    return first + hop * int(levels.argmin()) + valley // 2


def _samples(seconds: float) -> int:
    return round(seconds * RATE)


def _bare(word: Word) -> str:
    return re.sub(r"\W", "", word.text).lower()
