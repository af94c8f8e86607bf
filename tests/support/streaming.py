"""Drive the engine along given targets, and keep the logits it computed."""

from collections import defaultdict
from typing import NamedTuple

import torch

from simulmask.attention.tape import Group
from simulmask.decoding.search import Forced, Greedy, OnePath
from simulmask.models.runner import StepInput


class Row(NamedTuple):
    written: int
    words_read: int
    logits: torch.Tensor  # the model's
    scores: torch.Tensor  # after the controls


class LogitRecorder(OnePath):
    """Wraps a search. `rows[source]` lists every row, the ones rolled back included."""

    def __init__(self, search=None):
        self.search = search or Greedy()
        self.rows = defaultdict(list)

    def prepare(self, logits):
        self._logits = logits.clone()
        return logits

    def choose(self, scores, branches):
        for logits, row, branch in zip(self._logits, scores, branches, strict=False):
            source = "".join(branch.source.words).lstrip()
            self.rows[source].append(Row(branch.tape.written, branch.words_read, logits, row))
        return self.search.choose(scores, branches)

    def kept(self, source):
        """The last row computed for each target token."""
        return list({row.written: row for row in self.rows[source]}.values())


def target_ids(model, text):
    return [*model.tokenizer.encode(text, add_special_tokens=False), model.tokenizer.eos_token_id]


def force(model, pairs, **options):
    """-> translator, recording, results"""
    recording = LogitRecorder(Forced({source: target_ids(model, text) for source, text in pairs}))
    translator = model.translator(search=recording, max_target_tokens=None, **options)
    return translator, recording, translator.translate([source for source, _ in pairs])


def assert_same_logits(ours, expected, tolerance=1e-4):
    assert ours.isfinite().all()
    torch.testing.assert_close(ours, expected, atol=tolerance, rtol=0)


def assert_same_scores(ours, expected, vocabulary, tolerance=1e-4):
    """`ours` may be -inf, but only for just the tokens that cannot follow a whole word."""
    ruled_out = ours.isneginf()
    if ruled_out.any():
        allowed = {*vocabulary.word_opening_ids, *vocabulary.end_ids}
        assert set((~ruled_out).nonzero().flatten().tolist()) == allowed
    assert_same_logits(ours[~ruled_out], expected[~ruled_out], tolerance)


def logits_after_rollback(translator, words, target, kept):
    """Cache a whole target, keep its first tokens, and compute the next logits."""
    tape = translator.setup.layout.new_tape()
    for word in words:
        tape.read(f" {word}")
    for token in target:
        tape.write(token)
    next_logits(translator, tape)
    tape.mark_cached()
    tape.rewind(kept)
    return next_logits(translator, tape)


def next_logits(translator, tape):
    return translator.engine.backend.compute(StepInput([tape])).logits[0]


def criteria(translator):
    return translator.rules().criteria


def token_ids(translator, sentences):
    """The target ids that each sentence ends up with, and its result."""
    streams = [translator.open(translator.setup.whole_source(one, "")) for one in sentences]
    while translator.step():
        pass
    assert [stream.error for stream in streams if stream.error] == []
    tapes = [zip(one.tapes[0].ids, one.tapes[0].groups, strict=True) for one in streams]
    targets = [[token for token, group in tape if group is Group.TARGET] for tape in tapes]
    return targets, [stream.result() for stream in streams]
