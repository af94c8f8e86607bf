defaults:
  - translate_schema
  - decoding
  - quiet_hydra
  - _self_
