"""The one decoding loop."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import islice
from time import perf_counter

from simulmask.attention.layout import Probe
from simulmask.attention.tape import Tape
from simulmask.decoding.branch import Choice
from simulmask.decoding.logits.pipeline import Pipeline
from simulmask.decoding.scheduler import Scheduler
from simulmask.decoding.search import Search
from simulmask.decoding.stream import Stream
from simulmask.models.family import Runner


class Engine:
    def __init__(
        self, runner: Runner, scheduler: Scheduler, pipeline: Pipeline, search: Search
    ) -> None:
        self.runner = runner
        self.scheduler = scheduler
        self.pipeline = pipeline
        self.search = search

    def step(self) -> bool:
        """Schedule, run, update. False if no stream had work for the model."""
        started = perf_counter()
        streams = self.scheduler.schedule()
        if not streams:
            return False
        branches = [branch for stream in streams for branch in stream.running]
        # Every branch's own tape, then any that guidance adds.
        tapes = [
            tape for kind in zip(*(one.tapes for one in branches), strict=True) for tape in kind
        ]
        sources, targets = self.scheduler.place(tapes)
        if sources:
            self.runner.copy(sources, targets)
        probe = Probe({one.attention_layer for one in streams if one.attention_layer is not None})

        logits = self.runner.step(tapes, probe).float()
        own = self.pipeline.untouched(logits, branches)
        scores = self.pipeline(self.search.prepare(logits), branches)
        proposed = [
            [one._replace(log_probability=own[row, one.token].item()) for one in candidates]
            for row, candidates in enumerate(self.search.propose(scores, branches))
        ]
        choices = iter(_with_attention(proposed, probe, streams))

        for tape in tapes:
            tape.mark_cached()
        for stream in streams:
            stream.accept(list(islice(choices, len(stream.running))))
        self.scheduler.charge(perf_counter() - started)
        self.scheduler.advance()
        return True


def _with_attention(
    choices: list[list[Choice]], probe: Probe, streams: Sequence[Stream]
) -> list[list[Choice]]:
    weights = {layer: rows.tolist() for layer, rows in probe.weights.items()}
    rows = ((one.attention_layer, branch.tape) for one in streams for branch in one.running)
    for row, (layer, tape) in enumerate(rows):
        if layer is not None:
            word = _attended_word(weights[layer][row], tape)
            choices[row] = [choice._replace(attended_word=word) for choice in choices[row]]
    return choices


def _attended_word(weights: list[float], tape: Tape) -> int:
    """The word with the most attended token. The prompt, which draws the most, is left out."""
    source = [weights[place] for place in tape.source_places]
    word = bisect_right(tape.word_ends, source.index(max(source))) if source else 0
    return max(word - tape.context_words, 0)
