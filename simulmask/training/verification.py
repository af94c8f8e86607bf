"""The invariant: a training pass and cached streaming compute the same logits, which are the
stock model's once the whole source is read, and depend on no source that has not been."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, groupby, islice, zip_longest
from math import inf, isnan
from typing import Any, cast

import torch
from torch import Tensor
from transformers import PreTrainedModel

from simulmask.decoding.branch import Branch
from simulmask.decoding.context import Context, Turn
from simulmask.decoding.results import Event, Finished
from simulmask.decoding.search import Forced
from simulmask.decoding.stream import Stream
from simulmask.models.family import Cache
from simulmask.models.masked_pass import MaskedPass
from simulmask.models.runner import Takeover
from simulmask.models.setup import Setup
from simulmask.models.stock import stock_logits
from simulmask.policies import Learned, Offline, Policy
from simulmask.text.chunker import Piece
from simulmask.text.source import Source
from simulmask.training.examples import blank_tape, replay
from simulmask.training.exploring import Following, Trial
from simulmask.training.pairs import Pair, in_languages
from simulmask.training.schedules import reads_under
from simulmask.translator import Translator

Pass = Callable[[Pair], Tensor]  # -> a row of logits per target token
_WINDOW = 3  # sentences


@dataclass(frozen=True)
class Differences:
    """Largest absolute differences between logits."""

    mismatch: float  # the one-shot pass against streaming
    from_stock: float  # streaming, with the whole source read, against the stock model
    leak: float  # either of them, before and after unread words are changed
    compared_tokens: int
    probed_tokens: int  # those written while some source was still unread


@torch.no_grad()
def verify(
    model: PreTrainedModel, setup: Setup, policy: Policy, pairs: Sequence[Pair]
) -> Differences:
    """Without a kept cache there is no training pass; the stock one on each prefix stands in."""
    stock: Pass = partial(_stock_passes, model.eval(), setup, Offline())
    one_shot = _one_shot(model, setup, policy)
    streamed: Pass = partial(_stream, model, setup, policy)

    mismatches, from_stock, leaks = [], [], []
    compared = probed = 0
    for pair in pairs:
        rows = [run(pair) for run in (one_shot, streamed)]
        mismatches.append(_difference(*rows))
        from_stock.append(_difference(stock(pair), _stream(model, setup, Offline(), pair)))
        compared += len(rows[1])
        # The probe is sharpest at the edge: it changes the very next word, and all after it.
        seen = _words_seen(policy, pair)
        read = seen[(len(seen) - 1) // 3]
        if read < len(pair.words):
            blind = sum(words <= read for words in seen)
            changed = replace(pair, words=[*pair.words[:read], *map(_other, pair.words[read:])])
            for run, before in zip((one_shot, streamed), rows, strict=True):
                leaks.append(_difference(run(changed)[:blind], before[:blind]))
            probed += blind
    return Differences(max(mismatches), max(from_stock), max(leaks, default=0.0), compared, probed)


@torch.no_grad()
def verify_context(
    model: PreTrainedModel, setup: Setup, policy: Policy, pairs: Sequence[Pair]
) -> tuple[float, int]:
    """The invariant in a talk, whose cache goes from sentence to sentence while its window moves.

    Returns the largest difference from a pass over each window afresh, and the tokens compared.
    """
    one_shot, first = _one_shot(model.eval(), setup, policy), pairs[0]
    setup = in_languages(setup, *first.languages)
    translator = Translator(model, setup, fields=first.fields, protect=False, policy=policy)
    context = Context(translator.rules().setup, _WINDOW, translator.engine.backend.kept)
    mismatches, compared = [], 0
    for pair in islice(cycle(pairs), _WINDOW + 3):
        pair = replace(pair, languages=first.languages, fields=first.fields, context=context.turns)
        streamed = _stream_in(context, translator, pair)
        mismatches.append(_difference(one_shot(pair), streamed))
        compared += len(streamed)
    return max(mismatches), compared


def _one_shot(model: PreTrainedModel, setup: Setup, policy: Policy) -> Pass:
    if setup.task.cache is Cache.KEEP:
        return partial(_training_pass, MaskedPass(model, setup), setup, policy)
    return partial(_stock_passes, model, setup, policy)


def _stream_in(context: Context, translator: Translator, pair: Pair) -> Tensor:
    def remember(event: Event) -> None:
        if isinstance(event, Finished):
            tape = live.sentences[-1].tape
            context.add([Turn.of(tape, pair.words, event.translation.text)], tape)

    recorder = _Recorder("".join(pair.words), pair.target_ids)
    source = _whole_source(translator.setup, pair)
    live = translator.open(source, tape=context.lend(), on_event=remember, search=recorder)
    _finish(live, translator)
    return torch.stack(list(recorder.rows.values()))


def _words_seen(policy: Policy, pair: Pair) -> list[int]:
    """Per target token."""
    reads = zip(reads_under(policy, pair), pair.chunks, strict=True)
    return [*(read for read, chunk in reads for _ in chunk.ids), pair.all_read]


def _other(word: str) -> str:
    """Still one unit, and mostly of another length in tokens."""
    if len(word.strip()) == 1:
        return "犬" if word.strip() != "犬" else "a"
    return " a" if len(word) > 5 else " zq7x"


def _difference(logits: Tensor, other: Tensor) -> float:
    """Streaming may stop at the length cap. A logit that is not finite differs without bound."""
    gaps = (logits[: len(other)] - other[: len(logits)]).abs()
    return gaps.nan_to_num(nan=torch.inf, posinf=torch.inf).max().item()


def _training_pass(masked_pass: MaskedPass, setup: Setup, policy: Policy, pair: Pair) -> Tensor:
    example = replay(blank_tape(setup, pair), pair, reads_under(policy, pair))
    return masked_pass.logits([example])


def _stock_passes(model: PreTrainedModel, setup: Setup, policy: Policy, pair: Pair) -> Tensor:
    seen, rows = _words_seen(policy, pair), list[Tensor]()
    own_positions = setup.layout.positions if setup.task.positions == "group" else None
    attention = None if setup.card.admission.obstacle else setup.family.stock_attention
    # Where padding changes a model's logits, so may the tokens that follow.
    runs = groupby(seen) if setup.card.admission.batches else ((read, [read]) for read in seen)
    for read, tokens in runs:
        tape, count = blank_tape(setup, pair), len([*tokens])
        for word in pair.words[:read]:
            tape.read(word)
        if read == pair.all_read:
            tape.close()
        for token in pair.target_ids[: len(rows) + count - 1]:
            tape.write(token)
        with Takeover(model, attention)():
            rows += stock_logits(model, tape, own_positions)[-count:].unbind()
    return torch.stack(rows)


class _Recorder(Forced):
    """Keeps the last row of logits computed for each target token."""

    def __init__(self, source: str, target: Sequence[int]) -> None:
        super().__init__({source: target})
        self.rows: dict[int, Tensor] = {}

    def prepare(self, logits: Tensor) -> Tensor:
        self._logits = logits[0].clone()  # before any token is ruled out
        return logits

    def choose(self, scores: Tensor, branches: Sequence[Branch]) -> list[int]:
        self.rows[len(branches[0].target_ids)] = self._logits
        return super().choose(scores, branches)


def _stream(model: PreTrainedModel, setup: Setup, policy: Policy, pair: Pair) -> Tensor:
    recorder = _Recorder("".join(pair.words), pair.target_ids)
    _run(model, setup, pair, policy=policy, search=recorder)
    return torch.stack(list(recorder.rows.values()))


def _run(model: PreTrainedModel, setup: Setup, pair: Pair, **settings: Any) -> Stream:
    setup = in_languages(setup, *pair.languages)
    translator = Translator(model, setup, fields=pair.fields, protect=False, **settings)
    live = translator.open(_whole_source(setup, pair), tape=blank_tape(setup, pair))
    return _finish(live, translator)


def _whole_source(setup: Setup, pair: Pair) -> Source:
    source = Source(setup.vocabulary, setup.task.source.unit, sys.maxsize)  # probes are longer
    source.add(pair.words)
    source.close()
    return source


def _finish(live: Stream, translator: Translator) -> Stream:
    while translator.step():
        pass
    if live.error:
        raise live.error
    return live


@torch.no_grad()
def verify_decision(
    model: PreTrainedModel, setup: Setup, policy: Learned, pairs: Sequence[Pair]
) -> tuple[float, float, int]:
    """The invariant for a learnt decision, on the model's own output under that policy.

    Returns the largest difference of its risks from those that one training pass gives, their
    largest change when unread words are replaced, and how many there were.
    """
    masked_pass, policy = MaskedPass(model.eval(), setup), policy.for_checkpoint(setup.card.file)
    layer, watched = policy.hidden_layer(setup.decoder_layers), Following.of(policy)

    def decide(pair: Pair) -> list[Trial]:
        return cast(Following, _run(model, setup, pair, policy=watched).policy).trials

    mismatches, leaks, count = [0.0], [0.0], 0
    for pair in pairs:
        trials = decide(pair)
        count += len(trials)
        last = list({trial.progress.chunks_written: trial for trial in trials}.values())
        own = replace(pair, chunks=[Piece(chunk.text, chunk.ids) for _, chunk, _ in last])
        reads = [trial.progress.words_read for trial in last]
        example = replay(blank_tape(setup, pair), own, reads)
        states, start = masked_pass.forward([example], layers=[layer]).hidden[layer].cpu(), 0
        for progress, chunk, _ in last:
            again = replace(chunk, hidden=states[start].numpy())
            mismatches.append(abs(policy.decision.risks([(progress, again)])[0] - progress.weighed))
            start += len(chunk.ids)
        read = (len(pair.words) + 1) // 2
        changed = replace(pair, words=[*pair.words[:read], *map(_other, pair.words[read:])])
        before, after = (
            [progress.weighed for progress, _, _ in some if progress.words_read <= read]
            for some in (trials, decide(changed))
        )
        leaks += (abs(value - other) for value, other in zip_longest(before, after, fillvalue=inf))
    return _largest(mismatches), _largest(leaks), count


def _largest(gaps: Sequence[float]) -> float:
    return max(inf if isnan(gap) else gap for gap in gaps)
