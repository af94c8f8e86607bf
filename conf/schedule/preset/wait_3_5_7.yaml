# One model for several latencies.
defaults:
  - /schedule/wait_k@_here_
  - _self_

k: [3, 5, 7]
