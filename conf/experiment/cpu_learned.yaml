# @package _global_
# cpu_quick on the paths that an adaptive policy takes, then a decision for policy=learned.
defaults:
  - cpu_quick
  - override /schedule: uneven

decision:
  label: regret
