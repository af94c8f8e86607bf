# For models that were trained for it.
defaults:
  - /policy/wait_k@_here_
  - _self_

k: 5
