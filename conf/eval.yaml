defaults:
  - declared
  - decoding
  - quiet_hydra
  - _self_
  - experiment: null  # low_lag, shared_task, or one of your own with --config-dir
  - launcher: null  # where a sweep runs; null: in this process

output_dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
