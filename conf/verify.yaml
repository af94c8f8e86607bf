defaults:
  - declared
  - policy: wait_k
  - model: smollm2-135m
  - quiet_hydra
  - _self_

data:
  limit: 8
