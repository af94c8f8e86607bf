"""In a recogniser's place before a model that hears: it passes on the sound that has a voice."""

from collections.abc import Iterator

import numpy as np

from simulmask.config.speech import MAX_STEP, SpeechOptions
from simulmask.media.audio import RATE, Samples
from simulmask.media.sound_blocks import SoundBlock
from simulmask.speech.recogniser import Listener, Recogniser, Recording
from simulmask.speech.window import LONGEST_WINDOW, Window, in_samples
from simulmask.text.timed import Moment, TimedText

_BREATH = 0.2  # seconds; a pause that ends an utterance which is longer than `speech.window`


class Utterances(Recogniser):
    """Its words are blocks of sound, one for each step. A pause ends an utterance."""

    def __init__(self, options: SpeechOptions) -> None:
        self._options = options

    def listener(self, recording: Recording) -> Listener:
        return _Cutting(self._options)


class _Cutting(Listener):
    def __init__(self, options: SpeechOptions) -> None:
        self._options = options
        self._window = Window()  # the open utterance
        self._passed = self._unheard = 0  # samples

    def feed(self, samples: Samples) -> list[TimedText]:
        blocks: list[TimedText] = []
        for part in np.split(samples, range(most := in_samples(MAX_STEP), len(samples), most)):
            self._window.add(np.nan_to_num(part, posinf=0, neginf=0))
            self._unheard += len(part)
            if self._unheard >= in_samples(0.9 * self._options.step):  # resampled blocks vary
                self._unheard = 0
                blocks += self._blocks(is_last=False)
        return blocks

    def close(self) -> list[TimedText]:
        return list(self._blocks(is_last=True))

    def _blocks(self, *, is_last: bool) -> Iterator[TimedText]:
        window = self._window
        while True:
            if not self._passed:
                window.drop_until_speech()
            if (end := self._end()) is None:
                break
            if self._passed or window.has_speech(end):
                yield self._block(end, is_final=True)
            window.drop(end)
            self._passed = 0
        if len(window) > self._passed and window.has_speech(len(window)):
            yield self._block(len(window), is_final=is_last)

    def _end(self) -> int | None:
        """Of the open utterance, if it is over. What has been passed on stays in it."""
        window, options = self._window, self._options
        if (pause := window.first_pause(options.pause)) is None:
            after = max(in_samples(options.window), self._passed - in_samples(_BREATH))
            pause = window.first_pause(_BREATH, after)
        if pause is None and window.seconds >= LONGEST_WINDOW:
            pause = window.quietest(self._passed, len(window))
        return None if pause is None else max(pause, self._passed)

    def _block(self, end: int, *, is_final: bool) -> TimedText:
        window, start, self._passed = self._window, self._passed, end
        moment = Moment((window.offset + start) / RATE, (window.offset + end) / RATE)
        return TimedText(SoundBlock(window.sound[start:end], ends_utterance=is_final), moment)
