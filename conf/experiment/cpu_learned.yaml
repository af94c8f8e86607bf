# @package _global_
# cpu_quick on the paths that an adaptive policy takes, then a decision for policy=learned.
defaults:
  - override /model: smollm2-135m
  - override /schedule: uneven

prompt:
  chat: false
  template: "Translate from {source_lang} to {target_lang}.\n{source} ="
positions: contiguous
schedule:
  lag: [1, 2, 3, 4, 6, 10, 15, 20]
batch_size: 16
data:
  validation_limit: 300
train:
  max_steps: 200
  learning_rate: 4e-4
  warmup: 0.1
  group_by_length: false
decision:
  label: regret
  haste: 0.3
