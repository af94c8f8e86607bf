# @package _global_
# The setting of the SimulMask paper (Raffel, Agostinelli and Chen, 2024). NOT RUN by this project.
# Set target_lang to fr, de, it, nl or ro, and data.* to that pair of IWSLT 2017.
defaults:
  - override /model: falcon-rw-1b

positions: alibi
schedule:
  k: 9
policy:
  k: 5
batch_size: 64
train:
  epochs: 2
  learning_rate: 2e-4
  lr_schedule: inverse_sqrt
  warmup: 0.03
  weight_decay: 0.1
  max_length: 512
  save_every: 500
