defaults:
  - export_schema
  - quiet_hydra
  - _self_

model:
  name: ???  # an adapter
  dtype: float32  # of the saved weights
  trust_remote_code: false
device: cpu
output_dir: ???
overwrite: false
