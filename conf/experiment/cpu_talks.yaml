# @package _global_
# t5-small stays as it is, and learns when to write. Set data.source, to any English talks.
defaults:
  - override /model: t5-small

train:
  freeze: translator  # tuning it on prefixes of its own translations did not help
  max_length: 56  # a sentence costs the square of its length
decision:
  label: regret
  sentences: 3000
  haste: 0.5
