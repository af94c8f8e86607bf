# @package _global_
# 3,200 pairs on a CPU, giving one model for every latency. Set data.source and data.reference.
defaults:
  - override /model: smollm2-135m

prompt:
  chat: false  # a one-token separator keeps the steps short
  template: "Translate from {source_lang} to {target_lang}.\n{source} ="
positions: contiguous
schedule:
  k: [1, 3, 5, 7, 9, 12, 15, 20]  # mostly long lags: short ones teach the model to guess
batch_size: 16
data:
  validation_limit: 300
train:
  max_steps: 200  # drawn from the whole corpus, whose first lines may have a style of their own
  learning_rate: 4e-4
  warmup: 0.1
  group_by_length: false  # rows are packed, so there is no padding to save
