"""What a sentence has cost so far."""

from dataclasses import dataclass, field

from simulmask.decoding.results import Timing


@dataclass
class Counters:
    """A stream's clock, which runs only in model steps, and its count of predictions."""

    seconds: float = 0.0
    company: int = 0  # the most streams in one of its steps
    choices: int = 0  # predictions, also those that were thrown away
    reads: list[float] = field(default_factory=list)  # the clock at each source word

    def spend(self, seconds: float, streams: int) -> None:
        self.seconds += seconds
        self.company = max(self.company, streams)

    def timing(self, writes: list[float]) -> Timing:
        return Timing(self.reads, writes, self.company, self.seconds)
