# @package _global_
# A Slurm job per setting. Set hydra.launcher.partition, and .account if your cluster needs one.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    timeout_min: 240
    max_num_timeout: 3  # a job that runs out of time is queued again, and resumes
    gpus_per_node: 1
    cpus_per_task: 4
    mem_gb: 32
    array_parallelism: 16
