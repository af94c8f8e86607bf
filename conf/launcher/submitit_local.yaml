# @package _global_
# What launcher=slurm does, in processes on this machine, all at once.
# Each sees the GPUs that the command sees.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    timeout_min: 240
