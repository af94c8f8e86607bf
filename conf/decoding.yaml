# Shared by eval, translate and serve.
defaults:
  - task
  - policy: wait_k
  - model: t5-small  # after the policy, which a preset may choose
  - search: greedy
  - _self_
  - segment: null  # lines | auto; null: lines for text, auto for subtitles, speech and the server
  - recogniser: null  # timed_words | custom; null: Whisper, by the speech settings

cache: auto  # keep | recompute | auto
tail: null  # also show the draft past what is written, less so many tokens; null: do not
batch_size: 64
max_chunk_tokens: 32
max_target_tokens: null  # null: what the model has room for
max_cache_tokens: null  # a budget for the KV cache; null: none
cuda_graphs: false
