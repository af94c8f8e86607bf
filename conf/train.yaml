defaults:
  - train_schema
  - task
  - method: simulmask
  - schedule: wait_k
  - loss: cross_entropy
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
then: null  # settings with which to evaluate the checkpoint, as "policy.k=1,3 data.source=..."
