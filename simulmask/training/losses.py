"""What a loss is given, and what it answers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from simulmask.errors import InputError
from simulmask.policies.decision import Drafts
from simulmask.training.examples import Example
from simulmask.training.pairs import Pair


@dataclass(frozen=True)
class Batch:
    """One training pass, as a `Loss` sees it: a row for each target token, end tokens included.

    Attributes:
        logits: [rows, vocabulary], in float32.
        hidden: for each of the loss's `hidden_layers`, [rows, width].
        policy: the run's, if it has weights that are trained.
        full_source_logits: the same rows with the whole source read, without a gradient. Only
            for a loss that `needs_full_source`.
    """

    logits: Tensor
    hidden: Mapping[int, Tensor]
    full_source_logits: Tensor | None
    examples: Sequence[Example]
    policy: Any = None
    policy_layer: int | None = None

    @property
    def pairs(self) -> list[Pair]:
        return [example.pair for example in self.examples]

    @cached_property
    def labels(self) -> Tensor:
        """[rows]: the token that each should predict."""
        return self._column(example.labels for example in self.examples)

    @cached_property
    def chunk(self) -> Tensor:
        """[rows]: the label's chunk, from 0. The end token has one of its own."""
        return self._column(example.chunks for example in self.examples)

    @cached_property
    def words_read(self) -> Tensor:
        """[rows]: how many source words each sees."""
        return self._column(example.words_read for example in self.examples)

    @cached_property
    def source_length(self) -> Tensor:
        """[rows]: how many words its whole source has."""
        return self._column([len(pair.words)] for pair in self.pairs)[self.sentence]

    @cached_property
    def sentence(self) -> Tensor:
        """[rows]: an index into `pairs`."""
        return self._column([n] * len(example.rows) for n, example in enumerate(self.examples))

    @cached_property
    def drafts(self) -> Drafts:
        """What the `policy` would get if the model had drafted the reference's chunks.

        It is asked only at the rows that open one.
        """
        if self.policy_layer is None:
            raise InputError("Batch.drafts needs a policy that is a Decision")
        scores = self.logits.detach().log_softmax(-1)
        chunks = self.opens_chunk.cumsum(0) - 1
        own = scores.gather(1, self.labels[:, None])[:, 0]
        probability = torch.zeros_like(own).index_add(0, chunks, own)[chunks].exp()
        entropy = torch.special.entr(scores.exp()).sum(-1)
        lag, words_read = (self.words_read - self.chunk).float(), self.words_read.float()
        return Drafts(self.hidden[self.policy_layer].float(), probability, entropy, lag, words_read)

    @cached_property
    def opens_chunk(self) -> Tensor:
        """[rows]: true where the label is a chunk's first token."""
        each = (pairwise([-1, *example.chunks]) for example in self.examples)
        return self._column([before != chunk for before, chunk in own] for own in each)

    def _column(self, parts: Iterable[Sequence[int]]) -> Tensor:
        return torch.tensor([value for part in parts for value in part], device=self.logits.device)


class Loss:
    """The base of all losses, and itself the cross-entropy. A subclass defines `__call__`.

    A plain function of a `Batch` will do too, and so will an `nn.Module`, whose weights learn.

    Attributes:
        hidden_layers: those that it wants: 0 is the embeddings, and -1 the last.
        needs_full_source: whether it wants `Batch.full_source_logits`, which take a second pass.
    """

    hidden_layers: Collection[int] = ()
    needs_full_source = False

    def __call__(self, batch: Batch) -> Tensor:
        """A value per row, or their mean."""
        if isinstance(self, nn.Module):  # it has defined `forward` instead
            return cast(Tensor, nn.Module.__call__(self, batch))
        return cross_entropy(batch.logits, batch.labels, reduction="none")


LossFunction = Callable[[Batch], Tensor]
CROSS_ENTROPY = Loss()


def check_loss(loss: Any) -> None:
    if not callable(loss) or isinstance(loss, type):
        raise InputError(f"loss must be a Loss or a function of a Batch, not {loss!r:.60}")
    held = getattr(loss, "__dict__", {}).values()  # a module keeps its own parts elsewhere
    parts = (part for part in held if isinstance(part, nn.Module))
    if any(weight.requires_grad for part in parts for weight in part.parameters()):
        raise InputError(
            "a loss's own weights would not be trained: make the loss an nn.Module, "
            "or call requires_grad_(False) on them"
        )


def summed(loss: LossFunction, batch: Batch) -> Tensor:
    values, rows = loss(batch), len(batch.logits)
    if not isinstance(values, Tensor) or values.shape not in ((), (rows,)):
        found = list(values.shape) if isinstance(values, Tensor) else type(values).__name__
        raise InputError(f"a loss must give a tensor of {rows} rows, or their mean; not {found}")
    if batch.logits.requires_grad and not values.requires_grad:
        raise InputError("the loss has no gradient: compute it from the batch's logits or states")
    return values.sum() if values.dim() else values * rows
