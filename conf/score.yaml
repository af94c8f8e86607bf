defaults:
  - declared
  - quiet_hydra
  - _self_
