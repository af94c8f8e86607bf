defaults:
  - eval_schema
  - decoding
  - quiet_hydra
  - _self_
  - experiment: null  # one of your own, with --config-dir
  - launcher: null  # where a sweep runs; null: in this process

run: null  # a run folder, whose settings become the defaults
metrics: []  # your own, as [my_module.my_metric]
resegment: null  # mwer | soft: how a talk's output is cut into the reference's lines; null: mwer
source_rate: null  # source words per minute, for lag in milliseconds
output_dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
overwrite: false
