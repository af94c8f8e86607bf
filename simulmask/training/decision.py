"""Learning when to write, from the model's own drafts. It needs no aligner and no reference.

The model streams some sentences under a random policy. One pass under the whole source then tells,
for each draft that it made on the way, whether waiting would have changed it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from random import Random
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from transformers import PreTrainedModel

from simulmask.config.training import LABELS, DecisionOptions
from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.policies import Adaptive, Draft, DraftChunk, Progress
from simulmask.policies.adaptive import LEAST_LAG
from simulmask.policies.drafts import Vector
from simulmask.policies.learned import Decision, features
from simulmask.text.chunker import Piece
from simulmask.text.units import Unit
from simulmask.training.examples import blank_tape, replay
from simulmask.training.masked_pass import MaskedPass
from simulmask.training.pairs import Pair, in_languages
from simulmask.translator import Translator

_AT_ONCE = 48  # sentences; each draft holds a row of logits until it has its labels
_WIDTH, _DROPOUT, _STEPS, _ROWS = 128, 0.5, 600, 256


@dataclass(frozen=True)
class LabelledDrafts:
    """A row per draft."""

    features: Vector
    labels: dict[str, Vector]  # by kind; 1 means that waiting was right


@dataclass
class _Explorer(Adaptive):
    """Writes a chunk the more often the surer the model is, and remembers every draft."""

    layer: int
    random: Random
    caution: float
    drafts: list[tuple[Progress, DraftChunk]] = field(default_factory=list)

    def hidden_layer(self, layers: int) -> int:
        return self.layer

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        if not (first := drafts[0][:1]):
            return ()
        self.drafts.append((progress, first[0]))
        return first if self.random.random() < 0.9 * first[0].probability ** self.caution else ()


def learn_decision(
    model: PreTrainedModel, setup: Setup, pairs: Sequence[Pair], options: DecisionOptions, seed: int
) -> Decision:
    assert options.label
    layer = options.layer_among(setup.family.decoder_layers(setup.card.config))
    labelled = gather(model, setup, pairs, layer, seed)
    return Decision(layer, fit(labelled.features, labelled.labels[options.label], seed))


@torch.no_grad()
def gather(
    model: PreTrainedModel, setup: Setup, pairs: Sequence[Pair], layer: int, seed: int
) -> LabelledDrafts:
    translator, masked_pass = Translator(model, setup, protect=False), MaskedPass(model, setup)
    pairs, random = sorted(pairs, key=lambda pair: len(pair.words)), Random(seed)
    seen, labels = list[Vector](), list[dict[str, float]]()
    for start in range(0, len(pairs), _AT_ONCE):
        some = pairs[start : start + _AT_ONCE]
        explored = _explore(translator, some, layer, random)
        paths = [_path(pair, drafts) for pair, drafts in zip(some, explored, strict=True)]
        whole = [
            replay(blank_tape(setup, path), path, [len(path.words)] * len(path.chunks))
            for path in paths
        ]
        logits = masked_pass.logits(whole).split([len(example.rows) for example in whole])
        for path, drafts, rows in zip(paths, explored, logits, strict=True):
            seen += [features(*draft) for draft in drafts]
            labels += _labels(setup, path, drafts, rows.float().log_softmax(-1).cpu())
    if not seen:
        raise InputError("the model drafted nothing to learn a decision from: train it for longer")
    columns = {kind: np.array([row[kind] for row in labels], np.float32) for kind in LABELS}
    return LabelledDrafts(np.stack(seen), columns)


def _explore(
    translator: Translator, pairs: Sequence[Pair], layer: int, random: Random
) -> list[list[tuple[Progress, DraftChunk]]]:
    streams = []
    for pair in pairs:
        policy = _Explorer(
            layer, Random(random.random()), random.uniform(0.3, 2), min_lag=LEAST_LAG
        )
        source, target = pair.languages
        live = translator.open(
            policy=policy,
            tape=blank_tape(translator.setup, pair),
            source_lang=source,
            target_lang=target,
            fields=pair.fields,
        )
        live.source.add(pair.words)  # and it stays open: no decision is made after its end
        streams.append(live)
    while translator.step():
        pass
    for live in streams:
        live.cancel()
        if live.error:
            raise live.error
    return [cast(_Explorer, live.policy).drafts for live in streams]


def _path(pair: Pair, drafts: Sequence[tuple[Progress, DraftChunk]]) -> Pair:
    """With the last draft for each chunk as its target. All but the very last were written."""
    last = {progress.chunks_written: chunk for progress, chunk in drafts}
    return replace(
        pair, chunks=[Piece(chunk.text, chunk.ids) for chunk in last.values()], links=None
    )


def _labels(
    setup: Setup, path: Pair, drafts: Sequence[tuple[Progress, DraftChunk]], full: Tensor
) -> Iterator[dict[str, float]]:
    """`full` has log-probabilities under the whole source, for each of the path's tokens."""
    starts, ids = [0, *accumulate(len(chunk.ids) for chunk in path.chunks)], path.target_ids
    best, favourites = full.max(-1)
    has_words = in_languages(setup, *path.languages).task.target.unit is Unit.WORD
    for progress, chunk in drafts:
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


def fit(seen: Vector, labels: Vector, seed: int) -> dict[str, Vector]:
    """The weights of a `Decision`."""
    rows, wanted = torch.from_numpy(seen), torch.from_numpy(labels)
    mean, spread = rows.mean(0), rows.std(0, correction=0) + 1e-4
    rows = (rows - mean) / spread
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        inner, outer = nn.Linear(rows.shape[1], _WIDTH), nn.Linear(_WIDTH, 1)
        network = nn.Sequential(inner, nn.ReLU(), nn.Dropout(_DROPOUT), outer)
        optimiser = torch.optim.AdamW(network.parameters(), 2e-3, weight_decay=0.3)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
        for batch in torch.randint(len(rows), (_STEPS, _ROWS)):
            optimiser.zero_grad()
            loss = binary_cross_entropy_with_logits(network(rows[batch])[:, 0], wanted[batch])
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
    scaled = inner.weight / spread  # so that it takes the features as they come
    weights = {"inner": scaled, "inner_bias": inner.bias - scaled @ mean}
    weights |= {"outer": outer.weight, "outer_bias": outer.bias}
    return {name: weight.detach().numpy() for name, weight in weights.items()}
