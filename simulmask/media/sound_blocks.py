"""Sound in the place of source words, for a model that hears."""

from typing import Self

from simulmask.errors import InputError
from simulmask.media.audio import Samples
from simulmask.text.segmenter import Cutter, End, Item

NEEDS_SOUND = "this model translates sound, not text: give it a recording, as data.audio"


class SoundBlock(str):
    """What one read takes. Where words are shown, it is a note."""

    samples: Samples
    ends_utterance: bool

    def __new__(cls, samples: Samples, *, ends_utterance: bool = False) -> Self:
        block = super().__new__(cls, " ♪")
        block.samples, block.ends_utterance = samples, ends_utterance
        return block


def as_sound(word: str) -> SoundBlock:
    if not isinstance(word, SoundBlock):
        raise InputError(NEEDS_SOUND)
    return word


class UtteranceCutter(Cutter):
    """Takes each utterance as a sentence."""

    def __init__(self) -> None:
        self._is_open = False

    def feed(self, text: str) -> list[Item]:
        self._is_open, block = True, as_sound(text)
        return [block, *(self.end() if block.ends_utterance else ())]

    def end(self) -> list[Item]:
        was_open, self._is_open = self._is_open, False
        return [End()] * was_open
