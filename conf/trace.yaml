defaults:
  - declared
  - decoding
  - quiet_hydra
  - _self_
