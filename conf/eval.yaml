defaults:
  - eval_schema
  - decoding
  - quiet_hydra
  - _self_
  - launcher: null  # where a sweep runs; null: in this process

source_rate: null  # source words per minute, for lag in milliseconds
output_dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
overwrite: false
