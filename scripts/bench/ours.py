"""The engine, made to write the references, with a count of the work that it cannot avoid."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bench.workload import Pair, Workload
from simulmask import Translator, WaitK, pack_weights
from simulmask.decoding.branch import Branch
from simulmask.decoding.search import Forced, Greedy
from simulmask.models.hardware import keep_freed_memory
from simulmask.models.runner import StepInput, StepOutput


class ForcedAfterGreedy(Forced):
    def choose(self, scores: Tensor, branches: Sequence[Branch]) -> list[int]:
        Greedy().choose(scores, branches)  # for its cost
        return super().choose(scores, branches)


class Ours:
    def __init__(
        self, workload: Workload, k: int, pairs: list[Pair], weights: str, **options: Any
    ) -> None:
        model = workload.model()
        pack_weights(model, weights)
        keep_freed_memory()  # as the commands do
        search = ForcedAfterGreedy(dict(pairs))
        self._translator = Translator(
            model, workload.setup, policy=WaitK(k), search=search, protect=False, **options
        )
        # A forced target never changes its mind, so every guess would be right.
        self._translator.engine.guesser.budget = 0
        self._vocabulary = workload.setup.vocabulary
        self._sizes = _weights_by_part(workload)
        self.operations = self.weights_read = 0
        runner = self._translator.engine.backend.runner
        self._step, runner.step = runner.step, self._counted_step

    def __call__(self, pairs: list[Pair]) -> list[list[float]]:
        """Per sentence, the seconds from its start at which each word was written."""
        self.operations = self.weights_read = 0
        results = self._translator.translate(pair.source for pair in pairs)
        expected = [self._vocabulary.decode(pair.target).lstrip() for pair in pairs]
        if [result.text for result in results] != expected:
            raise SystemExit("the engine did not write the references")
        return [result.timing.writes for result in results]

    def _counted_step(self, asked: StepInput) -> StepOutput:
        tapes = asked.tapes
        fed = sum(len(tape.ids) - tape.cached for tape in tapes)
        encoded = sum(tape.backlog for tape in tapes) - fed
        for part, tokens in {"encoder": encoded, "decoder": fed, "head": len(tapes)}.items():
            self.operations += 2 * tokens * self._sizes[part]
            self.weights_read += self._sizes[part] if tokens else 0
        return self._step(asked)


def _weights_by_part(workload: Workload) -> Counter[str]:
    with torch.device("meta"):
        model = workload.architecture(torch.float32)
    sizes: Counter[str] = Counter()
    for name, layer in model.named_modules():
        if layer is model.get_output_embeddings():
            sizes["head"] += layer.weight.numel()
        elif isinstance(layer, nn.Linear):
            per_source_token = re.search(r"encoder\.|EncDecAttention\.[kv]", name)
            sizes["encoder" if per_source_token else "decoder"] += layer.weight.numel()
    return sizes
