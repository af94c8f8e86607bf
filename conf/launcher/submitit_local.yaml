# @package _global_
# What launcher=slurm does, in processes on this machine, all at once.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    timeout_min: 240
