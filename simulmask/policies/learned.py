"""The policy that a checkpoint has learnt."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from math import log, tanh
from pathlib import Path

import numpy as np

from simulmask.declaring import setting
from simulmask.errors import InputError, first_line
from simulmask.policies.adaptive import LEAST_LAG, Adaptive
from simulmask.policies.base import FindFile, Progress
from simulmask.policies.drafts import Draft, DraftChunk, Vector

DECISION_FILE = "decision.npz"
FORMAT_VERSION = 1
_LAYERS = "inner", "inner_bias", "outer", "outer_bias"


def features(progress: Progress, chunk: DraftChunk) -> Vector:
    """What the decision is made from. All of it is computed for the draft anyway."""
    assert chunk.hidden is not None
    doubt = chunk.probability, log(max(chunk.probability, 1e-6)), chunk.entropy
    place = min(max(progress.lag, -4), 8), min(progress.words_read, 8)
    return np.concatenate([chunk.hidden, doubt, place], dtype=np.float32)


@dataclass(frozen=True)
class Decision:
    """A network with one hidden layer, from a draft's `features` to the risk of writing it."""

    layer: int  # of the model, whose state it reads
    weights: Mapping[str, Vector]

    def risk(self, seen: Vector) -> float:
        """From 0 to 1."""
        inner, inner_bias, outer, outer_bias = map(self.weights.__getitem__, _LAYERS)
        logit = (outer @ np.maximum(inner @ seen + inner_bias, 0) + outer_bias).item()
        return (1 + tanh(logit / 2)) / 2  # the sigmoid, which cannot overflow in this form

    def write(self, folder: Path) -> None:
        header = {"format_version": np.array(FORMAT_VERSION), "layer": np.array(self.layer)}
        np.savez(folder / DECISION_FILE, allow_pickle=False, **header, **self.weights)

    def __deepcopy__(self, _: object) -> "Decision":
        return self  # every sentence copies its policy


@lru_cache(4)
def _read(path: Path, _changed: int) -> Decision:
    try:
        with np.load(path) as stored:
            if stored["format_version"] <= FORMAT_VERSION:
                return Decision(int(stored["layer"]), {name: stored[name] for name in _LAYERS})
    except Exception as error:  # zipfile's, or numpy's
        raise InputError(f"{path} is damaged: {first_line(error)}") from error
    raise InputError(f"{path} was written by a newer simulmask: upgrade to read it")


@dataclass
class Learned(Adaptive):
    """The `Adaptive` policy that asks the checkpoint's own READ/WRITE decision.

    Args:
        threshold: it writes a chunk if the risk that more source would change it is at most this.
    """

    threshold: float = setting(0.07, least=0, most=1)
    min_lag: int = setting(LEAST_LAG, kw_only=True, least=LEAST_LAG)
    _decision: Decision = field(init=False, repr=False, compare=False)

    def for_checkpoint(self, find: FindFile) -> "Learned":
        if (path := find(DECISION_FILE)) is None:
            raise InputError(
                "this model has learnt no READ/WRITE decision: train it with "
                "experiment=cpu_learned, or with a decision.label"
            )
        twin = copy(self)
        twin._decision = _read(path, path.stat().st_mtime_ns)
        return twin

    def hidden_layer(self, layers: int) -> int:
        return self._decision.layer

    def risk(self, progress: Progress, chunk: DraftChunk) -> float:
        """That more source would change the chunk, from 0 to 1."""
        return self._decision.risk(features(progress, chunk))

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        first = drafts[0][:1]
        return first if first and self.risk(progress, first[0]) <= self.threshold else ()
