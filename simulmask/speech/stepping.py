"""Recognisers whose one step serves all live recordings, and gives a hypothesis for each."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from simulmask.config.speech import MAX_STEP, SpeechOptions
from simulmask.declaring import Checked, setting
from simulmask.media.audio import RATE, Samples
from simulmask.speech.committing import LONGEST_MARGIN, RULES, Committer, Hypothesis
from simulmask.speech.recogniser import Listener, Recogniser, Recording
from simulmask.text.timed import TimedText

LONGEST_PASS = 30.0  # seconds of new sound; it bounds a step's memory
Memory = TypeVar("Memory")  # what a model keeps of one recording


class NewSound(NamedTuple, Generic[Memory]):
    memory: Memory
    samples: Samples
    is_last: bool = False


@dataclass(frozen=True, kw_only=True)
class SteppedRecogniser(Checked, Recogniser, Generic[Memory]):
    """A subclass only says what it hears. When to ask, and which words are final, is done here."""

    is_batched = True

    commit: str = setting("margin", "the rule for final words", among=tuple(RULES))
    margin: float = setting(0.6, "seconds that must follow a word", least=0, most=LONGEST_MARGIN)
    # The command takes these from `speech.step`, `device` and the glossary.
    step: float = setting(SpeechOptions.step, "seconds between passes", above=0, most=MAX_STEP)
    device: str = setting("auto", "where it runs")
    terms: Sequence[str] = setting((), "names and words to expect")

    @abstractmethod
    def new_memory(self, recording: Recording) -> Memory:
        """For a new recording. It refuses a language that the model lacks, and loads no weights."""

    @abstractmethod
    def hear(self, sounds: Sequence[NewSound[Memory]]) -> list[list[TimedText]]:
        """One step: for each recording its latest words, reaching back further than the margin."""

    def open_words(self, memory: Memory) -> int | None:
        """How many of the words last heard can still change, if the others cannot."""
        return None

    def take_committed(self, memory: Memory, left: int) -> None:
        """Learn that all but the last `left` of those words are now final."""

    def listener(self, recording: Recording) -> Listener:
        return _Live(self, recording)

    def feed_all(self, blocks: Sequence[tuple[Listener, Samples]]) -> list[list[TimedText]]:
        ours = [listener for listener, _ in blocks if isinstance(listener, _Live)]
        if len(ours) < len(blocks):  # a subclass has wrapped them
            return super().feed_all(blocks)
        for listener, (_, samples) in zip(ours, blocks, strict=True):
            listener.add(samples)
        return _catch_up(self, ours)


class _Live(Listener):
    def __init__(self, recogniser: SteppedRecogniser[Any], recording: Recording) -> None:
        self._unheard: Samples = np.zeros(0, np.float32)
        self._recogniser, self._gap = recogniser, recording.language.unit.gap
        self._memory = recogniser.new_memory(recording)
        self._committer = Committer(RULES[recogniser.commit](recogniser.margin))
        self._heard = 0.0

    def feed(self, samples: Samples) -> list[TimedText]:
        return self._recogniser.feed_all([(self, samples)])[0]

    def close(self) -> list[TimedText]:
        (words,) = self._recogniser.hear([NewSound(self._memory, self._unheard, is_last=True)])
        self._heard = inf
        return self.commit(words)

    def add(self, samples: Samples) -> None:
        finite = np.nan_to_num(samples, posinf=0, neginf=0)  # or a cache would never recover
        self._unheard = np.concatenate([self._unheard, finite], dtype=np.float32)

    @property
    def is_due(self) -> bool:
        return len(self._unheard) >= 0.9 * self._recogniser.step * RATE  # resampled blocks vary

    def take(self) -> NewSound[Any]:
        samples, self._unheard = np.split(self._unheard, [round(LONGEST_PASS * RATE)])
        self._heard += len(samples) / RATE
        return NewSound(self._memory, samples)

    def commit(self, words: list[TimedText]) -> list[TimedText]:
        recogniser, committer = self._recogniser, self._committer
        final = committer.commit(
            Hypothesis(words, self._heard, recogniser.open_words(self._memory))
        )
        recogniser.take_committed(self._memory, len(committer.tentative))
        return [TimedText(text + self._gap, moment) for text, moment in final]


def _catch_up(recogniser: SteppedRecogniser[Any], listeners: list[_Live]) -> list[list[TimedText]]:
    final: dict[_Live, list[TimedText]] = {listener: [] for listener in listeners}
    while due := [listener for listener in listeners if listener.is_due]:
        heard = recogniser.hear([listener.take() for listener in due])
        for listener, words in zip(due, heard, strict=True):
            final[listener] += listener.commit(words)
    return list(final.values())
