# @package _global_
# What the leading systems of IWSLT 2026 share: a streaming recogniser, a large chat model with
# history, and agreement. Its parts have been run only with small models.
defaults:
  - override /policy: local_agreement
  - override /segment: auto

model:
  name: ???  # such as Qwen/Qwen3.5-27B
  url: ???
segment:
  context: 20
speech:
  step: 0.8
