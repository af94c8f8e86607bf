"""Learning when to write, from the model's own drafts. It needs no aligner and no reference.

The model streams some sentences under a random policy. One pass under the whole source then tells,
for each draft that it made on the way, whether waiting would have changed it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from random import Random
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import trange
from transformers import PreTrainedModel

from simulmask.config.training import LABELS, DecisionOptions
from simulmask.errors import InputError
from simulmask.models.masked_pass import MaskedPass
from simulmask.models.setup import Setup
from simulmask.policies import DraftChunk, Policy, Progress
from simulmask.policies.adaptive import LEAST_LAG
from simulmask.policies.decision import Decision, Drafts, Perceptron
from simulmask.text.chunker import Piece
from simulmask.text.units import Unit
from simulmask.training.examples import blank_tape, replay
from simulmask.training.exploring import Explorer, Trial, open_pair, run_out
from simulmask.training.pairs import Pair, in_languages
from simulmask.translator import Translator

_AT_ONCE = 48  # sentences; each draft holds a row of logits until it has its labels
_LEAST_STEPS, _ROWS, _EPOCHS = 600, 256, 6


@dataclass(kw_only=True)
class _Cautious(Explorer):
    """Writes a chunk the more often the surer the model is."""

    layer: int
    caution: float

    def hidden_layer(self, layers: int) -> int:
        return self.layer

    def chance(self, progress: Progress, chunk: DraftChunk) -> float:
        return float(0.9 * chunk.probability**self.caution)


def learn_decision(
    model: PreTrainedModel,
    setup: Setup,
    pairs: Sequence[Pair],
    policy: Policy,
    options: DecisionOptions,
    seed: int,
) -> Decision:
    """The policy itself if it is a `Decision`, and else a new one of the built-in kind."""
    assert options.label
    own = policy if isinstance(policy, Decision) else Decision(options.layer)
    layer = own.hidden_layer(setup.decoder_layers)
    drafts, labels = gather(model, setup, pairs, layer, seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        decision = own if own is policy else Perceptron.scaled_to(drafts, layer)
        fit(decision, drafts, labels[options.label])
    if isinstance(decision, Perceptron):
        decision.haste.fill_(options.haste)  # only now, or the fit would have undone it
    return decision


@torch.no_grad()
def gather(
    model: PreTrainedModel, setup: Setup, pairs: Sequence[Pair], layer: int, seed: int
) -> tuple[Drafts, dict[str, Tensor]]:
    """And each kind of label for them; 1 means that waiting was right."""
    translator, masked_pass = Translator(model, setup, protect=False), MaskedPass(model, setup)
    pairs, random = sorted(pairs, key=lambda pair: len(pair.words)), Random(seed)
    seen, labels = list[Drafts](), list[dict[str, float]]()
    for start in trange(0, len(pairs), _AT_ONCE, unit=" batches"):
        some = pairs[start : start + _AT_ONCE]
        explored = _explore(translator, some, layer, random)
        paths = [_path(pair, trials) for pair, trials in zip(some, explored, strict=True)]
        whole = [replay(blank_tape(setup, path), path, path.offline_reads) for path in paths]
        logits = masked_pass.logits(whole).split([len(example.rows) for example in whole])
        for path, trials, rows in zip(paths, explored, logits, strict=True):
            seen += [Drafts.of([trial[:2] for trial in trials])] if trials else []
            labels += _labels(setup, path, trials, rows.float().log_softmax(-1).cpu())
    if not seen:
        raise InputError("the model drafted nothing to learn a decision from: train it for longer")
    columns = {kind: torch.tensor([float(row[kind]) for row in labels]) for kind in LABELS}
    return Drafts(*map(torch.cat, zip(*seen, strict=True))), columns


def _explore(
    translator: Translator, pairs: Sequence[Pair], layer: int, random: Random
) -> list[list[Trial]]:
    """Their sources stay open: no decision is made after the end."""
    streams = []
    for pair in pairs:
        own, caution = Random(random.random()), random.uniform(0.3, 2)
        policy = _Cautious(layer=layer, random=own, caution=caution, min_lag=LEAST_LAG)
        streams.append(open_pair(translator, pair, policy=policy))
    run_out(translator, streams)
    return [cast(Explorer, live.policy).trials for live in streams]


def _path(pair: Pair, trials: Sequence[Trial]) -> Pair:
    """With the last draft for each chunk as its target. All but the very last were written."""
    last = {progress.chunks_written: chunk for progress, chunk, _ in trials}
    return replace(
        pair, chunks=[Piece(chunk.text, chunk.ids) for chunk in last.values()], links=None
    )


def _labels(
    setup: Setup, path: Pair, trials: Sequence[Trial], full: Tensor
) -> Iterator[dict[str, float]]:
    """`full` has log-probabilities under the whole source, for each of the path's tokens."""
    starts, ids = [0, *accumulate(len(chunk.ids) for chunk in path.chunks)], path.target_ids
    best, favourites = full.max(-1)
    has_words = in_languages(setup, *path.languages).task.target.unit is Unit.WORD
    for progress, chunk, _ in trials:
        place = start = starts[progress.chunks_written]
        shortfall = 0.0
        for token in chunk.ids:
            shortfall += float(best[place] - full[place, token])
            if token != ids[place] or place + 1 == len(ids):  # no row follows the draft further
                break
            place += 1
        else:  # with the whole source, the word may go on, as `vert` does to `verte`
            following = setup.vocabulary.decode([int(favourites[place])])
            if has_words and chunk.text[-1].isalnum() and following[:1].isalnum():
                shortfall -= float(torch.log1p(-best[place].exp().clamp(max=0.999)))
        assert chunk.distribution
        gaps = np.exp(chunk.distribution.log_probabilities) - full[start].exp().numpy()
        yield {
            "regret": 1 - np.exp(-shortfall),
            "change": shortfall > 0,
            "divergence": min(np.abs(gaps).sum() / 2, 1),
        }


@torch.enable_grad()
def fit(decision: Decision, drafts: Drafts, labels: Tensor) -> None:
    """It takes seconds, since the translator has no part in it."""
    steps = max(_EPOCHS * len(labels) // _ROWS, _LEAST_STEPS)
    optimiser = torch.optim.AdamW(decision.train().parameters(), 2e-3, weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for rows in torch.randint(len(labels), (steps, _ROWS)):
        optimiser.zero_grad()
        logits = decision.logits(drafts.rows(rows))
        torch.autograd.backward(binary_cross_entropy_with_logits(logits, labels[rows].to(logits)))
        optimiser.step()
        schedule.step()
