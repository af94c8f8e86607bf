_target_: simulmask.policies.Taf
share: 0.6
samples: 10
min_lag: 1
max_lag: null
language_model:
  _target_: simulmask.LanguageModel
  name: openai-community/gpt2  # any causal model that knows the source language
  tokens: 10
  top_k: 10
  seed: 0
  device: ${device}
  weights: auto
