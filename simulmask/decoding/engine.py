"""The one decoding loop."""

from simulmask.decoding.scheduler import Scheduler
from simulmask.decoding.search import Search
from simulmask.decoding.token_rules import TokenRules
from simulmask.models.family import Runner


class Engine:
    def __init__(
        self, runner: Runner, scheduler: Scheduler, rules: TokenRules, search: Search
    ) -> None:
        self.runner = runner
        self.scheduler = scheduler
        self.rules = rules
        self.search = search

    def step(self) -> bool:
        """Schedule, run, update. False if no stream had work for the model."""
        batch = self.scheduler.schedule()
        if not batch:
            return False
        logits = self.runner.step([(slot, stream.tape) for slot, stream in batch])
        streams = [stream for _, stream in batch]
        tokens = self.search.choose(self.rules(logits, streams), streams)
        for stream, token in zip(streams, tokens, strict=True):
            stream.tape.mark_cached()
            stream.accept(token)
        self.scheduler.advance()
        return True
