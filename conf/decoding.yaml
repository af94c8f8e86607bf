# Shared by eval, translate and serve.
defaults:
  - policy: wait_k
  - model: t5-small  # after the policy, which a preset may choose
  - search: greedy
  - _self_
  - segment: null  # lines | auto; null: lines for text, auto for subtitles, speech and the server
  - recogniser: null  # parakeet | ctc | timed_words | custom; null: see speech.model
