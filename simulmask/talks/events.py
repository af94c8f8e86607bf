"""What happens in a talk, in order. Sentences count from 0, and delays from the talk's start."""

from dataclasses import dataclass, field

from simulmask.decoding.results import Translation
from simulmask.text.timed import Moment


@dataclass(frozen=True)
class Read:
    sentence: int
    text: str
    taken_back: str | None  # what the model had drafted before this word; "" for an end token


@dataclass(frozen=True)
class Written:
    sentence: int
    text: str  # with its leading whitespace, unless it opens the sentence
    delay: int  # source words read so far
    heard: float = field(compare=False)  # the end of the moment that was fed with the last of them
    computing: float = field(compare=False)  # seconds of model steps, in this sentence so far


@dataclass(frozen=True)
class Finished:
    sentence: int
    words: list[str]
    moments: list[Moment] = field(compare=False)  # one per word
    translation: Translation  # its delays count from the sentence's start
    chunks: list[Written]

    @property
    def source(self) -> str:
        return "".join(self.words).lstrip()


Event = Read | Written | Finished
