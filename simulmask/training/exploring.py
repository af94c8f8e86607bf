"""Streaming a batch of training pairs, under a policy that tries things out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple, Self

from simulmask.decoding.stream import Stream
from simulmask.policies import Adaptive, Draft, DraftChunk, Learned, Progress
from simulmask.policies.base import Case
from simulmask.training.examples import blank_tape
from simulmask.training.pairs import Pair
from simulmask.translator import Translator


class Trial(NamedTuple):
    progress: Progress
    chunk: DraftChunk
    is_written: bool


@dataclass(kw_only=True)
class Explorer(Adaptive):
    """Writes each chunk by chance, and remembers. A subclass says with what `chance`."""

    random: Random = field(default_factory=Random)
    trials: list[Trial] = field(default_factory=list)

    def chance(self, progress: Progress, chunk: DraftChunk) -> float:
        raise NotImplementedError

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        if not (first := drafts[0][:1]):
            return ()
        is_written = self.random.random() < self.chance(progress, first[0])
        self.trials.append(Trial(progress, first[0], is_written))
        return first if is_written else ()


@dataclass(kw_only=True)
class Following(Explorer):
    """Does as a learned policy does. Each trial's `progress.weighed` is its risk."""

    policy: Learned

    @classmethod
    def of(cls, policy: Learned) -> Self:
        return cls(policy=policy, min_lag=policy.min_lag, max_lag=policy.max_lag)

    def __deepcopy__(self, _: object) -> Self:
        return replace(self, random=Random(), trials=[])  # with the same weights

    def hidden_layer(self, layers: int) -> int:
        return self.policy.hidden_layer(layers)

    def weigh(self, cases: Sequence[Case]) -> Sequence[Any]:
        return self.policy.weigh(cases)

    def chance(self, progress: Progress, chunk: DraftChunk) -> float:
        return float(progress.weighed <= self.policy.threshold)


def open_pair(translator: Translator, pair: Pair, **settings: Any) -> Stream:
    """With all its words, and its own prompt and context. Its source is still open."""
    source, target = pair.languages
    settings |= {"source_lang": source, "target_lang": target, "fields": pair.fields}
    live = translator.open(tape=blank_tape(translator.setup, pair), **settings)
    live.source.add(pair.words)
    return live


def run_out(translator: Translator, streams: Sequence[Stream]) -> None:
    while translator.step():
        pass
    for live in streams:
        live.cancel()
        if live.error:
            raise live.error
