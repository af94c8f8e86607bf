"""How to decode, settled against a model before any weights load."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import torch
from transformers import PreTrainedModel

from simulmask.decoding.branch import Branch
from simulmask.decoding.engine import Engine
from simulmask.decoding.logits.controls import Controls
from simulmask.decoding.logits.options import Logits
from simulmask.decoding.logits.pipeline import Pipeline
from simulmask.decoding.scheduler import Scheduler
from simulmask.decoding.search import Greedy, Search
from simulmask.decoding.stream import Stream
from simulmask.errors import InputError, require_count
from simulmask.models.replay import CudaGraphs
from simulmask.models.setup import Setup
from simulmask.policies import Policy
from simulmask.text.chunker import Chunker
from simulmask.text.source import Source
from simulmask.text.stop_criteria import DEFAULT_CHUNK_TOKENS, StopTokenCriteria
from simulmask.text.vocabulary import Vocabulary


class Decoder:
    """Makes the engine and the streams that belong together."""

    def __init__(
        self,
        setup: Setup,
        search: Search | None = None,
        logits: Logits | None = None,
        stop_tokens: Sequence[int | str] = (),
        max_chunk_tokens: int = DEFAULT_CHUNK_TOKENS,
        max_target_tokens: int | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        if cuda_graphs and not setup.family.can_replay(setup.card.config):
            raise InputError(f"cuda_graphs cannot record this {setup.card.config.model_type} model")
        self._cuda_graphs = cuda_graphs
        room = setup.plan.max_target_tokens
        if max_target_tokens is not None:
            require_count("max_target_tokens", max_target_tokens)
        self.setup = setup
        self.search = search or Greedy()
        self.max_target_tokens = min(max_target_tokens or room, room)
        vocabulary = _with_stop_tokens(setup.vocabulary, stop_tokens)
        self.criteria = StopTokenCriteria(
            max_chunk_tokens, vocabulary, unit=setup.request.target.unit
        )
        self._controls = Controls(
            logits or Logits(), vocabulary, setup.request, self.max_target_tokens
        )

    def engine(self, model: PreTrainedModel, batch_size: int) -> Engine:
        require_count("batch_size", batch_size)
        setup = self.setup
        pipeline = Pipeline(replace(self._controls, device=model.device), setup.card.banned_ids)
        self._check_device(model.device)
        record = CudaGraphs(model.device) if self._cuda_graphs else None
        runner = setup.family.runner(model, setup.plan, record)
        return Engine(runner, Scheduler(batch_size), pipeline, self.search)

    def check(self, policy: Policy, device: torch.device) -> None:
        """Raise now what `engine` and `stream` would."""
        self._check_device(device)
        self._controls.build()
        self.stream(self.setup.new_source(), policy)

    def stream(self, source: Source, policy: Policy) -> Stream:
        setup, shape = self.setup, self.search.shape
        if policy.needs_beams and shape.beams == 1:
            raise InputError("this policy compares beams: add search=beam, with two or more")
        layer = policy.attention_layer(getattr(setup.card.config, setup.family.decoder_layers_key))
        tapes = [setup.plan.new_tape() for _ in range(1 + self._controls.options.is_guided)]
        trunk = Branch(source, tapes, Chunker(self.criteria), self.max_target_tokens)
        return Stream(trunk, deepcopy(policy), shape, layer)

    def _check_device(self, device: torch.device) -> None:
        if self._cuda_graphs and device.type != "cuda":
            raise InputError("cuda_graphs needs a CUDA device")


def _with_stop_tokens(vocabulary: Vocabulary, stop_tokens: Sequence[int | str]) -> Vocabulary:
    """For the target only: in the source they stay ordinary tokens."""
    if not stop_tokens:
        return vocabulary
    try:
        ids = set(map(vocabulary.token, stop_tokens))
    except InputError as error:
        raise InputError(f"stop_tokens: {error}") from None
    return Vocabulary(vocabulary.tokenizer, vocabulary.end_ids | ids)
