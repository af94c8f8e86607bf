# @package _global_
# A Ray instance of the sweep's own, on this machine. To join a cluster instead, set
# hydra.launcher.ray.init.address=auto; to ask for GPUs, hydra.launcher.ray.remote.num_gpus=1.
defaults:
  - override /hydra/launcher: ray

hydra:
  launcher:
    ray:
      init:
        address: local
        include_dashboard: false
        object_store_memory: null
      remote:
        num_cpus: 1
        num_gpus: 0
