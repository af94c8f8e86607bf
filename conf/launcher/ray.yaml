# @package _global_
# A Ray instance of the sweep's own, on this machine. To join a cluster instead, set
# hydra.launcher.ray.init.address=auto, and hydra.launcher.ray.remote.num_gpus=1 if it has GPUs.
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
        num_gpus: ${gpus_per_job:${device}}  # or Ray would run every job on the first
