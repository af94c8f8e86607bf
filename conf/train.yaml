defaults:
  - train_schema
  - task
  - method: simulmask
  - schedule: wait_k
  - policy: wait_k  # for validation
  - model: smollm2-135m
  - parallel: ddp
  - quiet_hydra
  - _self_
  - experiment: null
  - launcher: null  # where a sweep runs; null: in this process

batch_size: 16  # pairs per step, over all processes
output_dir: ???
overwrite: false
