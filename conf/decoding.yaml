# Shared by the commands that translate.
defaults:
  - model: t5-small
  - policy: wait_k
  - search: greedy
  - _self_

source_lang: null  # null: the model's own
target_lang: null
cache: auto  # keep | recompute | auto
position_offset: null  # where the target's positions start when the cache is kept
device: auto
batch_size: 64
max_chunk_tokens: 32
max_target_tokens: null  # null: what the model has room for
