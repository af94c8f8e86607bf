"""The weights that a run trains beside the translator's: its loss's, and its policy's."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import nn

from simulmask.policies.base import FindFile
from simulmask.policies.weights import load_weights, write_weights


@dataclass(frozen=True)
class OwnWeights:
    """They are small, so every process holds them all, outside the wrapped model."""

    modules: Mapping[str, nn.Module]  # by the file that stores each
    frozen: Collection[str] = ()  # those files whose module is only carried along

    @property
    def trained(self) -> list[nn.Parameter]:
        """A loss may hold the policy."""
        fixed = {weight for name in self.frozen for weight in self._of(name)}
        every = nn.ModuleList(self.modules.values()).parameters()
        return [weight for weight in every if weight.requires_grad and weight not in fixed]

    def start(self, accelerator: Accelerator) -> None:
        """Each process may have made them at random."""
        for module in self.modules.values():
            broadcast(list(module.to(accelerator.device).state_dict().values()))

    def train(self) -> None:
        for name, module in self.modules.items():
            module.train(name not in self.frozen)

    def gather_gradients(self, accelerator: Accelerator, most: float) -> None:
        """Averaged over the processes, and clipped apart from the translator's."""
        weights: Any = self.trained
        for weight in weights if accelerator.num_processes > 1 else ():
            own = torch.zeros_like(weight) if weight.grad is None else weight.grad
            weight.grad = accelerator.reduce(own, "mean")
        if weights:
            nn.utils.clip_grad_norm_(weights, most)

    def drop_gradients(self) -> None:
        for module in self.modules.values():
            module.zero_grad()

    def write(self, folder: Path) -> None:
        for name, module in self.modules.items():
            write_weights(module, folder / name)

    def load(self, find: FindFile) -> None:
        for name, module in self.modules.items():
            load_weights(module, find(name))

    def load_from(self, folder: Path) -> None:
        self.load(lambda name: folder / name if (folder / name).exists() else None)

    def _of(self, name: str) -> Iterator[nn.Parameter]:
        return self.modules.get(name, nn.Identity()).parameters()
