"""The processes that torchrun started to share one corpus. A lone process is rank 0 of 1."""

import atexit
import os
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, value: T) -> T:
        if self.count == 1:
            return value
        box = [value]
        distributed.broadcast_object_list(box)
        return box[0]

    def wait_for_all(self) -> None:
        if self.count > 1:
            distributed.barrier()

    def device(self, asked: str) -> str:
        """A GPU of its own for each rank, while there are enough."""
        if self.count == 1 or asked not in ("auto", "cuda") or not torch.cuda.is_available():
            return asked
        return f"cuda:{int(os.environ.get('LOCAL_RANK', self.rank)) % torch.cuda.device_count()}"


def join_ranks() -> Ranks:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        return Ranks()
    if not distributed.is_initialized():  # it lasts for all the settings of a sweep
        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        atexit.register(distributed.destroy_process_group)
    return Ranks(distributed.get_rank(), distributed.get_world_size())
