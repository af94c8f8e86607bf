"""What Whisper keeps of a recording: a window that grows and is cut, and the words heard in it.

Committed words are forced as the start of each later pass, so none can come twice.
"""

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import TypeVar

from simulmask.media.audio import RATE, Samples
from simulmask.speech.committing import ANCHORS
from simulmask.speech.whisper_pass import Pass, Transcript
from simulmask.speech.window import LONGEST_WINDOW, Window, in_samples
from simulmask.speech.word_times import Word
from simulmask.text.timed import TimedText

# In seconds.
_FULL = 29.0
_NOISE_KEPT = 3.0  # of a window in which no word was heard
_STAMP_ERROR = 0.3

T = TypeVar("T")
Hearing = Generator[Pass, Transcript, T]  # it asks for passes, so that recordings can share steps


class Transcriber:
    """`pause`, `longest` and `step` are `speech.pause`, `.window` and `.step`."""

    def __init__(self, start: Sequence[int], pause: float, longest: float, step: float) -> None:
        self.window = Window()
        self.tentative: list[Word] = []
        self._start, self._pause, self._longest, self._step = start, pause, longest, step
        self._forced: list[Word] = []  # committed, and their sound is in the window
        self._closed: list[TimedText] = []  # their sound is gone, and they wait to be committed
        self._told: deque[TimedText] = deque(maxlen=ANCHORS)

    def hear(self, samples: Samples, *, is_last: bool) -> Hearing[list[TimedText]]:
        """The latest words, of which only the `tentative` ones may change."""
        window = self.window
        while len(samples):
            room = in_samples(_FULL) - len(window)
            window.add(samples[:room])
            samples = samples[room:]
            yield from self._cut_at_pauses()
            if window.seconds >= LONGEST_WINDOW:
                # The last words are not committed, so that is a safe place to cut.
                start = len(window) - in_samples(2 * self._step)
                start = max([start, *(in_samples(word.moment.end) for word in self._forced[-1:])])
                yield from self._close_up_to(window.quietest(start, len(window)))
        if is_last:
            yield from self._close_up_to(len(window))
        elif window.has_speech(len(window)):
            transcript = yield self._pass(len(window))
            self.tentative = transcript.words
            if transcript.is_cut_short:
                self._close(transcript, len(window))
        return [*self._told, *self._closed, *map(self._timed, self.tentative)]

    def commit(self, left: int) -> None:
        """Take in that all but so many of the latest words are final."""
        count = len(self.tentative) - left
        self._told += *self._closed, *map(self._timed, self.tentative[:count])
        self._forced += self.tentative[:count]
        self._closed, self.tentative = [], self.tentative[count:]
        if self.window.seconds > self._longest:
            self._trim()

    def _pass(self, end: int) -> Pass:
        return Pass(self.window.sound[:end], self._start, self._forced, self.tentative)

    def _cut_at_pauses(self) -> Hearing[None]:
        while True:
            if not self._forced:
                self.window.drop_until_speech()
            if (pause := self.window.first_pause(self._pause)) is None:
                return
            yield from self._close_up_to(pause)

    def _close_up_to(self, end: int) -> Hearing[None]:
        """Take whatever is heard before `end`, and start a new window there."""
        while self.window.has_speech(end):
            end -= self._close((yield self._pass(end)), end)
        self.window.drop(end)
        self._forced, self.tentative = [], []

    def _close(self, transcript: Transcript, end: int) -> int:
        """Gives the samples dropped: up to where Whisper left off."""
        self._closed += map(self._timed, transcript.words)
        self._forced, self.tentative = [], []
        left_off = transcript.resume_at
        is_early = transcript.is_cut_short or in_samples(left_off + _STAMP_ERROR) < end
        self.window.drop(cut := (in_samples(left_off) if is_early else 0) or end)
        return cut

    def _trim(self) -> None:
        """Cut before a segment that has committed words, which then anchor the next pass."""
        window = self.window
        if not (self._forced or self.tentative):
            window.drop(max(len(window) - in_samples(_NOISE_KEPT), 0))
        starts = [index for index, word in enumerate(self._forced[:-1]) if index and word.stamps]
        if not starts:
            return
        kept = self._forced[starts[-1] :]
        stamps = kept[0].stamps
        around = in_samples(stamps[0] - _STAMP_ERROR), in_samples(stamps[-1] + _STAMP_ERROR)
        if around[1] < len(window):
            window.drop(cut := window.quietest(*around))
            first, *rest = (word.earlier(cut / RATE) for word in kept)
            self._forced = [replace(first, stamps=(0.0,)), *rest]
            self.tentative = [word.earlier(cut / RATE) for word in self.tentative]

    def _timed(self, word: Word) -> TimedText:
        return TimedText(word.text.strip(), word.earlier(-self.window.offset / RATE).moment)
