"""What decoding gives back: events while a sentence lasts, and a result at its end."""

from dataclasses import dataclass, field

from simulmask.decoding.rollout import Rollout
from simulmask.policies import Answer, Draft, Question
from simulmask.text.revisions import Revision
from simulmask.text.timed import Moment


@dataclass(frozen=True)
class Chunk:
    """A piece of the translation, mostly a word, that was written at once and is final."""

    text: str  # with its own leading whitespace
    delay: int  # source words read when it was written


@dataclass(frozen=True)
class Hypothesis:
    """What had been written when the source ended, and one of the endings that the beams found."""

    text: str
    score: float = field(compare=False)  # the ending's log-probability, after the length penalty


@dataclass(frozen=True)
class Timing:
    """Seconds that the sentence had spent in model steps, which it may have shared with others."""

    reads: list[float]  # when each source word was read
    writes: list[float]  # when each target word was written
    streams: int  # the most sentences in one of its steps
    total: float


@dataclass(frozen=True)
class Translation:
    """The result for one sentence: its text, its delays, and what it cost."""

    text: str
    delays: list[int]  # one per word of `text`, or per character in unspaced scripts
    chunks: list[Chunk]
    source_length: int
    capped: bool  # cut off by the cap on output length
    unwritable_tokens: int  # unknown, padding and sentinel ids, and broken characters
    computed_tokens: int  # passes of a token through the model, repeats included
    reencoded_tokens: int  # the repeats
    backtracked_tokens: int  # predictions that were thrown away
    hypotheses: list[Hypothesis]  # of a beam search, best first
    timing: Timing = field(compare=False)
    error: Exception | None = None  # what stopped it short
    protections: dict[str, int] = field(default_factory=dict)  # how often each acted, if it did
    # With a tail: each change to what was shown, and per word of `text` the last that touched it.
    revisions: list[Revision] | None = field(default=None, compare=False)
    last_changes: list[Revision] | None = field(default=None, compare=False)
    rollout: Rollout | None = field(default=None, compare=False, repr=False)  # none for a document


@dataclass(frozen=True)
class Read:
    """The event of a source word being read. `sentence` is the number of its sentence."""

    sentence: int
    text: str
    taken_back: str | None  # what the model had drafted before this word; "" for an end token


@dataclass(frozen=True)
class Written:
    """The event of a chunk being written."""

    sentence: int
    text: str  # with its leading whitespace, unless it opens the sentence
    delay: int  # source words read so far
    heard: float = field(compare=False)  # the end of the moment that was fed with the last of them
    computing: float = field(compare=False)  # seconds of model steps, in this sentence so far


@dataclass(frozen=True)
class Tentative:
    """The event of a tail being shown after what is written. It comes only if one is asked for.

    The sentence's next `Tentative`, `Written` or `Finished` takes it away.
    """

    sentence: int
    text: str  # with its leading whitespace; empty if there is none


@dataclass(frozen=True)
class Drafted:
    """A search that is over, and what is about to be written of it."""

    drafts: list[Draft]  # best first
    asked: list[tuple[Question, Answer]]
    taken: Draft
    beyond: str | None  # what the model had chosen after that; "" for an end token
    source_has_ended: bool  # so the policy had no say


@dataclass(frozen=True)
class Finished:
    """The last event of a sentence, also of one that failed."""

    sentence: int
    words: list[str]
    moments: list[Moment] = field(compare=False)  # one per word
    translation: Translation  # its delays count from the sentence's start
    chunks: list[Written]

    @property
    def source(self) -> str:
        return "".join(self.words).lstrip()


Event = Read | Written | Tentative | Finished
