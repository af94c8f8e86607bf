"""From a step's rows to each branch's candidate tokens, through the controls and the search."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch

from simulmask.attention.tape import Tape
from simulmask.decoding.choice import Choice, Prediction
from simulmask.decoding.stream import Stream
from simulmask.models.runner import StepOutput
from simulmask.policies.drafts import Distribution, Vector

Proposals = list[tuple[Stream, list[list[Choice]]]]


def in_kinds(streams: Sequence[Stream]) -> tuple[list[Tape], list[tuple[list[Stream], slice]]]:
    """All tapes; and the streams that share controls and a search, with the range of theirs."""
    kinds = defaultdict(list)
    for stream in streams:
        kinds[id(stream.rules.pipeline), id(stream.search)].append(stream)
    tapes: list[Tape] = []
    ranges = []
    for alike in kinds.values():
        # Every branch's own tape, then any that guidance adds.
        columns = zip(*(branch.tapes for stream in alike for branch in stream.running), strict=True)
        start = len(tapes)
        tapes += (tape for column in columns for tape in column)
        ranges.append((alike, slice(start, len(tapes))))
    return tapes, ranges


def proposals_for(alike: Sequence[Stream], output: StepOutput, rows: slice) -> Proposals:
    choices = iter(choices_for(alike, output, rows))
    return [(stream, list(islice(choices, len(stream.running)))) for stream in alike]


def choices_for(alike: Sequence[Stream], output: StepOutput, rows: slice) -> list[list[Choice]]:
    """Each running branch's candidates, with what its policy may want to know of them."""
    search, pipeline = alike[0].search, alike[0].rules.pipeline
    owners, branches = zip(
        *((stream, branch) for stream in alike for branch in stream.running), strict=True
    )
    logits = output.logits[rows].to(pipeline.device, torch.float32)
    is_judged = any(stream.needs.probabilities for stream in alike)
    own = pipeline.untouched(logits, branches) if is_judged else None
    totals = logits.logsumexp(-1)
    choices = search.propose(pipeline(search.prepare(logits), branches), branches)
    if len(choices) != len(branches):
        raise ValueError(f"{type(search).__name__}.propose must give a list for each branch")
    places = [(row, choice.token) for row, some in enumerate(choices) for choice in some]
    index = tuple(torch.tensor(places, dtype=torch.long).view(-1, 2).T.to(logits.device))
    unruled = iter((logits[index] - totals[index[0]]).tolist())
    if own is None:
        return [[choice._replace(unruled=next(unruled)) for choice in some] for some in choices]
    chances = iter(own[index].tolist())
    attention, hidden = (
        {layer: every[rows].float().cpu().numpy() for layer, every in states.items()}
        for states in (output.attention, output.hidden)
    )
    for row, (stream, branch) in enumerate(zip(owners, branches, strict=True)):
        needs, word, weights = stream.needs, None, None
        if needs.attention is not None:
            word, weights = _over_words(attention[needs.attention][row], branch.tape)
        prediction = Prediction(
            # A copy, or one draft would keep a whole step's logits alive.
            Distribution(own[row].clone(), branch.chunker.criteria.vocabulary.decode),
            weights,
            None if needs.hidden is None else hidden[needs.hidden][row].copy(),
        )
        choices[row] = [
            Choice(choice.token, choice.score, word, next(chances), prediction, next(unruled))
            for choice in choices[row]
        ]
    return choices


def _over_words(weights: Vector, tape: Tape) -> tuple[int, Vector]:
    """The word with the most attended token, and each word's weight.

    The prompt, which draws the most, is left out.
    """
    source = weights[list(tape.source_places)]
    word = bisect_right(tape.word_ends, source.argmax()) if len(source) else 0
    sums = np.concatenate([[0], source.cumsum()])[[0, *tape.word_ends]]
    return max(word - tape.context_words, 0), np.diff(sums)[tape.context_words :].astype(np.float32)
