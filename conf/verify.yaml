defaults:
  - verify_schema
  - task
  - policy: wait_k
  - model: smollm2-135m
  - quiet_hydra
  - _self_

data:
  limit: 8
tolerance: 1e-3
picture: null  # a .png, .pdf or .svg file for the first pair's mask
overwrite: false  # lets the picture replace a file that verify did not draw
