"""How to decode, settled against a model before any weights load."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import torch
from transformers import PreTrainedModel

from simulmask.decoding.branch import Branch
from simulmask.decoding.context import NO_CONTEXT, Context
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
        self.check_policy(policy)

    def check_policy(self, policy: Policy) -> None:
        self._attention_layer(policy)

    def stream(self, source: Source, policy: Policy, context: Context = NO_CONTEXT) -> Stream:
        setup, layer = self.setup, self._attention_layer(policy)
        tapes = [setup.plan.new_tape() for _ in range(1 + self._controls.options.is_guided)]
        tapes[0].recall(context.words, context.target)
        room = min(self.max_target_tokens, setup.plan.max_target_tokens - len(context.target))
        trunk = Branch(source, tapes, Chunker(self.criteria), room)
        return Stream(trunk, deepcopy(policy), self.search.shape, layer)

    def _attention_layer(self, policy: Policy) -> int | None:
        """Raises if the policy does not suit the search or the model."""
        if policy.needs_beams and self.search.shape.beams == 1:
            raise InputError("this policy compares beams: add search=beam, with two or more")
        config, family = self.setup.card.config, self.setup.family
        return policy.attention_layer(getattr(config, family.decoder_layers_key))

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
