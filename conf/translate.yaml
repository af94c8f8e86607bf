defaults:
  - declared
  - decoding
  - quiet_hydra
  - _self_
  - experiment: null  # low_lag, shared_task, or one of your own
