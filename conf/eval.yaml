defaults:
  - eval_schema
  - decoding
  - quiet_hydra
  - _self_

data:
  source: null  # null: the bundled sample
  reference: null  # null: latency only
  limit: null  # the first so many lines
output_dir: runs/${now:%Y-%m-%d_%H-%M-%S}
overwrite: false
