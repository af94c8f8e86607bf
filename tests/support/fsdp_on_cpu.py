"""The command, with accelerate talked into sharding over CPU processes as it does over GPUs."""

import os

from accelerate.state import AcceleratorState, PartialState
from accelerate.utils import DistributedType

from simulmask.cli.main import main
from simulmask.models import loading
from simulmask.training import trainer

start, load = AcceleratorState.__init__, loading.load_weights


def start_sharded(state, *arguments, fsdp_plugin=None, **options):
    start(state, *arguments, fsdp_plugin=fsdp_plugin, **options)
    if fsdp_plugin:
        state.distributed_type, state.fsdp_plugin = DistributedType.FSDP, fsdp_plugin
        PartialState().distributed_type = DistributedType.FSDP


def load_and_tell(*arguments, **options):
    print(f"rank {os.environ['RANK']} loads the weights")
    return load(*arguments, **options)


if __name__ == "__main__":
    AcceleratorState.__init__, loading.load_weights = start_sharded, load_and_tell
    trainer.SHARDING_DEVICES = ("cpu",)
    main()
