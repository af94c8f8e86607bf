"""What the trainer asks of an objective."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from simulmask.models.masked_pass import MaskedPass
from simulmask.training.examples import Example


class Objective(ABC):
    """A step's loss is the sum of `loss` over its passes, divided by that of `count`."""

    masked_pass: MaskedPass

    @abstractmethod
    def count(self, examples: Sequence[Example]) -> int:
        """How many terms the loss has."""

    @abstractmethod
    def loss(self, examples: Sequence[Example], through: nn.Module | None = None) -> Tensor:
        """`through` is as for the masked pass."""

    def figures(self) -> dict[str, float]:
        """Means to log beside the loss, since it was last asked."""
        return {}
